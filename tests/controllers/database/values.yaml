port: 5432
fullnameOverride: ""
uploads: true
looksUpPassword: true
deleteHook: true
