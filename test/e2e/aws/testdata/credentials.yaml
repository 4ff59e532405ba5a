apiVersion: v1
kind: Secret
metadata: {namespace: capa-system, name: ${NAME}-keys}
stringData: {AccessKeyID: ${KEY}, SecretAccessKey: ${SECRET}}
