# Joins a failure's arm.json and kubernetes.json, without the bulk that no check reads.
def trim:
  del(.. | objects | (.managedFields, .defaultSecurityRules, .osProfile, .storageProfile, .diagnosticsProfile,
    .extensionProfile, .networkProfileConfiguration, .resources, .etag, .resourceGuid, .nodeInfo, .containers,
    .containerStatuses, .tolerations, .volumes, .ownerReferences, .allocatable, .creationTimestamp))
  | walk(if type == "object" and (.type | strings | startswith("Microsoft.")) // false then del(.type) else . end)
  | walk(if type == "object" and has("lastTransitionTime") then {type, status} else . end)
  | walk(if type == "string" then sub("/subscriptions/[^/]+/resourceGroups/demo/providers/Microsoft"; "~"; "i") else . end);
(.resources // .objects)[] | select(.kind != "EndpointSlice") | trim
