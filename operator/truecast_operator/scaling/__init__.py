"""The built-in autoscaler, and the handing over of the replica count to whichever scaler a model has."""
