{{/* Takes a list of the chart's context, a variable's name, and whether the Secret may lack it. */}}
{{- define "syncline.secret" }}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ quote (first .).Values.existingSecret }}, key: {{ index . 1 }}, optional: {{ last . }}}
{{- end }}

{{/* Takes a dict of variables, and leaves out the empty ones. */}}
{{- define "syncline.plain" }}
{{- range $name, $value := . }}
{{- if $value }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- end }}

{{- define "syncline.publicUrl" -}}
{{- if .Values.publicUrl }}{{ .Values.publicUrl }}
{{- else if .Values.ingress.enabled }}http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else }}http://{{ include "syncline.name" (dict "root" . "name" "webhook-gateway") }}.{{ .Release.Namespace }}:8700
{{- end }}
{{- end }}

{{/* For the scheduler and the tracer, which both work out a person's role. */}}
{{- define "syncline.sso" -}}
{{- $sso := .Values.sso }}
{{- if or $sso.issuer $sso.clientId $sso.roles }}
{{- if not (and $sso.issuer $sso.clientId $sso.roles) }}{{ fail "Single sign-on needs sso.issuer, sso.clientId and sso.roles." }}{{ end }}
{{- if and .Values.console.enabled (not (or $sso.consoleUrl .Values.publicUrl .Values.ingress.enabled)) }}
{{- fail "Single sign-on needs the console's address: set ingress.host, publicUrl or sso.consoleUrl." }}
{{- end }}
{{- include "syncline.plain" (dict
  "SYNCLINE_OIDC_ISSUER" $sso.issuer
  "SYNCLINE_OIDC_CLIENT_ID" $sso.clientId
  "SYNCLINE_OIDC_ROLES" (toJson $sso.roles)
  "SYNCLINE_OIDC_SCOPES" (join " " $sso.scopes)
  "SYNCLINE_OIDC_GROUPS_CLAIM" $sso.groupsClaim
  "SYNCLINE_OIDC_NAME_CLAIM" $sso.nameClaim
  "SYNCLINE_OIDC_SESSION_FOR" $sso.sessionFor
  "SYNCLINE_OIDC_CONSOLE_URL" $sso.consoleUrl
  "SYNCLINE_OIDC_CA_FILE" (and $sso.caSecret "/etc/syncline/sso-ca/ca.crt")
) }}
{{- end }}
{{- end }}

{{/* For whatever connects to the servers. */}}
{{- define "syncline.env" -}}
{{- $kafka := .Values.kafka }}
{{- range list "SYNCLINE_MONGO_URL" "SYNCLINE_REDIS_URL" "SYNCLINE_SECRET_KEY" }}
{{- include "syncline.secret" (list $ . false) }}
{{- end }}
{{- range list "SYNCLINE_ADMIN_TOKEN" "SYNCLINE_OLD_SECRET_KEYS" }}
{{- include "syncline.secret" (list $ . true) }}
{{- end }}
{{- if $kafka.sasl }}
{{- include "syncline.secret" (list $ "SYNCLINE_KAFKA_USERNAME" false) }}
{{- include "syncline.secret" (list $ "SYNCLINE_KAFKA_PASSWORD" false) }}
{{- end }}
{{- $sizes := list }}
{{- range .Values.executor.pools }}{{ $sizes = append $sizes (int .size) }}{{ end }}
{{- $packages := list }}
{{- range $workspace, $names := .Values.functions.packages }}
{{- range $names }}{{ $packages = append $packages (print $workspace ":" .) }}{{ end }}
{{- end }}
{{- $own := dict
  "SYNCLINE_PUBLIC_URL" (include "syncline.publicUrl" .)
  "SYNCLINE_BUS_PREFIX" .Values.busPrefix
  "SYNCLINE_BUS_URL" (and $kafka.brokers (printf "kafka://%s" (join "," $kafka.brokers)))
  "SYNCLINE_KAFKA_PARTITIONS" (int $kafka.partitions)
  "SYNCLINE_KAFKA_REPLICATION" (int $kafka.replication)
  "SYNCLINE_KAFKA_SASL" $kafka.sasl
  "SYNCLINE_KAFKA_TLS" $kafka.tls.enabled
  "SYNCLINE_KAFKA_CA_FILE" (and $kafka.tls.caSecret "/etc/syncline/kafka-ca/ca.crt")
  "SYNCLINE_KAFKA_CERT_FILE" (and $kafka.tls.clientSecret "/etc/syncline/kafka-client/tls.crt")
  "SYNCLINE_KAFKA_KEY_FILE" (and $kafka.tls.clientSecret "/etc/syncline/kafka-client/tls.key")
  "SYNCLINE_OUTBOUND_DENY" (join "," .Values.outbound.deny)
  "SYNCLINE_OUTBOUND_ALLOW" (join "," .Values.outbound.allow)
  "SYNCLINE_FILES_FOLDER" (and .Values.files.existingClaim "/files")
  "SYNCLINE_SECRETS_FOLDER" (and (or .Values.workspaceSecrets .Values.webhookSecrets) "/etc/syncline/secrets")
  "SYNCLINE_FUNCTIONS_FOLDER" (and .Values.functions.configMaps "/etc/syncline/functions")
  "SYNCLINE_FUNCTIONS_PACKAGES" (join "," $packages)
  "SYNCLINE_LIMITS" (and .Values.limits.each (toJson .Values.limits.each))
  "SYNCLINE_WORKSPACE_LIMITS" (and .Values.limits.workspaces (toJson .Values.limits.workspaces))
  "SYNCLINE_FAILED_SIGN_INS" (int .Values.limits.failedSignIns)
  "SYNCLINE_POOLS" (join "," $sizes)
  "SYNCLINE_STOP_WITHIN" (printf "%ds" (int .Values.executor.stopWithinSeconds))
  "SYNCLINE_SMTP_FROM" .Values.mail.from
  "SYNCLINE_OPENLINEAGE_URL" .Values.openLineage.url
  "SYNCLINE_OPENLINEAGE_NAMESPACE" .Values.openLineage.namespace
  "OTEL_EXPORTER_OTLP_ENDPOINT" .Values.otlpEndpoint
}}
{{- range $name, $_ := .Values.settings }}
{{- if hasKey $own $name }}{{ fail (printf "settings.%s has a value of its own in values.yaml. Set that." $name) }}{{ end }}
{{- if contains "_OIDC_" $name }}{{ fail (printf "settings.%s belongs under sso in values.yaml, or into the Secret." $name) }}{{ end }}
{{- end }}
{{- include "syncline.plain" (merge $own .Values.settings) }}
{{- end }}
