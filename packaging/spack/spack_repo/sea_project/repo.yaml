repo:
  namespace: sea_project
  api: v2.0
