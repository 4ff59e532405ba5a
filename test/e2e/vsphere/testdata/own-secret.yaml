apiVersion: v1
kind: Secret
metadata: {namespace: ${NAME}, name: login}
stringData: {username: made-up, password: ${SECRET}}
