# For senders.
apiVersion: v1
kind: Service
metadata:
  name: headgate
spec:
  selector: {app.kubernetes.io/name: headgate}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# For peers and Prometheus. It lists a pod that is full or draining too, since that one still has
# a backlog and requests to answer for.
apiVersion: v1
kind: Service
metadata:
  name: headgate-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: headgate}
  ports:
    - {name: http, port: 8080, targetPort: http}
