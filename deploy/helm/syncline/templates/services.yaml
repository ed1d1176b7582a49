{{- $env := include "syncline.env" . }}
{{- $tmp := list (dict "name" "tmp" "mountPath" "/tmp" "emptyDir" (dict "sizeLimit" "1Gi")) }}
{{- $volumes := concat $tmp (include "syncline.kafkaVolumes" . | fromYamlArray) }}
{{- /* Without the bus or Redis a service is slower but loses nothing, so it must keep its callers. */}}
{{- $common := dict "root" . "called" true "grace" 30 "ready" "/readyz?needs=mongo" "env" $env "volumes" $volumes }}

{{- $hooked := dict "volumes" (concat $volumes (include "syncline.secretVolumes" .Values.webhookSecrets | fromYamlArray)) }}
{{- $mail := include "syncline.secret" (list . "SYNCLINE_SMTP_URL" true) }}
{{- $catalog := include "syncline.secret" (list . "SYNCLINE_OPENLINEAGE_API_KEY" true) }}
{{- $sso := include "syncline.sso" . }}
{{- $client := include "syncline.secret" (list . "SYNCLINE_OIDC_CLIENT_SECRET" true) }}
{{- $scheduler := dict "name" "scheduler" "args" (list "scheduler") "env" (print $env $mail $catalog $sso $client) }}
{{- with .Values.sso.caSecret }}
{{- $authority := dict "name" "sso-ca" "mountPath" "/etc/syncline/sso-ca" "readOnly" true "secret" (dict "secretName" .) }}
{{- $_ := set $scheduler "volumes" (append $hooked.volumes $authority) }}
{{- end }}
{{- include "syncline.deployment" (merge $scheduler $hooked .Values.scheduler $common) }}

{{- $lag := printf `max(syncline_backlog{namespace=%q,kind="outcomes"})` .Release.Namespace }}
{{- $tracer := dict "name" "tracer" "args" (list "tracer") "env" (print $env $sso) "scaled" .Values.keda.enabled "load" $lag "loadPerPod" .Values.keda.batchesPerTracer }}
{{- include "syncline.deployment" (merge $tracer .Values.tracer $common) }}

{{- include "syncline.deployment" (merge (dict "name" "webhook-gateway" "args" (list "webhook-gateway")) $hooked .Values.gateway $common) }}

{{- if .Values.console.enabled }}
{{- /* It is only a client of the two APIs, and gets no secret. */}}
{{- $addresses := dict
  "SYNCLINE_URL" (printf "http://%s:8700" (include "syncline.name" (dict "root" . "name" "scheduler")))
  "SYNCLINE_TRACES_URL" (printf "http://%s:8700" (include "syncline.name" (dict "root" . "name" "tracer")))
  "SYNCLINE_PUBLIC_URL" (include "syncline.publicUrl" .)
}}
{{- $console := dict "name" "console" "args" (list "console") "ready" "/readyz" "env" (include "syncline.plain" $addresses) "volumes" $tmp }}
{{- include "syncline.deployment" (merge $console .Values.console $common) }}
{{- end }}
