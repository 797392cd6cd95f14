# For `helmhold run`: clicks arrive over a WebSocket. See docs/install.md.
# A manifest cannot create the app-level token. Create it by hand, with the scope connections:write.
display_information:
  name: helmhold
  description: Holds accidental Helm uninstalls until a person approves.
features:
  bot_user:
    display_name: helmhold
oauth_config:
  scopes:
    bot:
      - chat:write
      # Only for HELMHOLD_SLACK_APPROVER_GROUP:
      # - usergroups:read
settings:
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
