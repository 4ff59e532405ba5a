apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Only the control plane is in its network.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# Its root is a tmpfs, which it cannot measure.
localStorageCapacityIsolation: false
evictionHard: {memory.available: 10Mi}
# A renewed Secret reaches the pods sooner than in the usual minute.
syncFrequency: 10s
