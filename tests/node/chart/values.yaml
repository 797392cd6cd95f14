image: node.test/postgres:15
# Without this, each install and upgrade draws a new password, as careless charts do.
looksUpPassword: true
# By default, the cluster's default class.
storageClass: ""
# Delete or Retain: what happens to the claim when the StatefulSet goes.
whenDeleted: Delete
# With `host` and `statement`, an upgrade first runs that SQL in a hook.
migration: {}
