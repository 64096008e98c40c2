# Envoy opens this in the sidecar's own directory.
accessLogFile: access.log
