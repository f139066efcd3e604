apiVersion: v1
kind: PersistentVolume
metadata:
  name: truecast-models
spec:
  storageClassName: ""
  accessModes: [ReadOnlyMany]
  capacity: {storage: 1Gi}
  hostPath: {path: FOLDER}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: models
  namespace: default
spec:
  storageClassName: ""
  volumeName: truecast-models
  accessModes: [ReadOnlyMany]
  resources: {requests: {storage: 1Gi}}
