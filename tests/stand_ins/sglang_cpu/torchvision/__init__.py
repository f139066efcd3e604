"""Stands in for torchvision, which SGLang imports and a text model does not use."""

from hollow_package import hollow_out

__version__ = "0.0"
hollow_out(__name__)
