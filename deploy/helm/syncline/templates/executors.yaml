{{- $executor := .Values.executor }}
{{- $volumes := include "syncline.kafkaVolumes" . | fromYamlArray }}
{{- $volumes = append $volumes (dict "name" "tmp" "mountPath" "/tmp" "emptyDir" (dict "sizeLimit" $executor.scratchSize)) }}
{{- with .Values.files.existingClaim }}
{{- $volumes = append $volumes (dict "name" "files" "mountPath" "/files" "persistentVolumeClaim" (dict "claimName" .)) }}
{{- end }}
{{- $volumes = concat $volumes (include "syncline.secretVolumes" .Values.workspaceSecrets | fromYamlArray) }}
{{- range $number, $workspace := keys .Values.functions.configMaps | sortAlpha }}
{{- $from := dict "name" (get $.Values.functions.configMaps $workspace) }}
{{- $path := print "/etc/syncline/functions/" $workspace }}
{{- $volumes = append $volumes (dict "name" (print "functions-" $number) "mountPath" $path "readOnly" true "configMap" $from) }}
{{- end }}

{{- $seen := list }}
{{- range $pool := $executor.pools }}
{{- $size := int $pool.size }}
{{- $slots := int $pool.slots }}
{{- if has $size $seen }}{{ fail (printf "executor.pools has two pools of size %d." $size) }}{{ end }}
{{- $seen = append $seen $size }}
{{- /* A run of size 0 has a quarter of a CPU, and each CPU has 8 GiB. The executor itself takes the rest. */}}
{{- $quarters := mul $slots (max 1 (mul 4 $size)) }}
{{- $memory := printf "%dMi" (add 512 (mul 2048 $quarters)) }}
{{- $resources := dict "requests" (dict "cpu" (printf "%dm" (mul 250 $quarters)) "memory" $memory) "limits" (dict "memory" $memory) }}
{{- $labels := printf `{namespace=%q,size="%d"}` $.Release.Namespace $size }}
{{- include "syncline.deployment" (merge (deepCopy $pool) (dict
  "root" $
  "name" (print "executor-" $size)
  "args" (list "executor" "--size" (toString $size) "--slots" (toString $slots))
  "env" (include "syncline.env" $)
  "volumes" $volumes
  "resources" (ternary dict $resources (hasKey $pool "resources"))
  "grace" (add 25 $executor.stopWithinSeconds)
  "ready" "/readyz?needs=mongo"
  "scaled" $.Values.keda.enabled
  "load" (printf "max(syncline_queued_runs%s) + max(syncline_running_runs%s)" $labels $labels)
  "loadPerPod" $slots
)) }}
{{- end }}
