# This folder stands for the cluster when a pull request is planned. Put your namespaces and nodes here:
#   kubectl get namespaces -o yaml > cluster/namespaces.yaml
#   kubectl get nodes -o yaml > cluster/nodes.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: default
