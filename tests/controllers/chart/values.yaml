port: 5432
claim: true
# Whether the templates set metadata.namespace. Charts of both kinds are common.
namesNamespace: true
