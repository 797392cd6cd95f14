# For a fleet: clicks go to the approve function. See docs/install.md.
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
    # Replace with the address of the approve function.
    request_url: https://approve.example.com/
  socket_mode_enabled: false
  org_deploy_enabled: false
  token_rotation_enabled: false
