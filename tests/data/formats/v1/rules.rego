package v1

is_direct if input.object.metadata.labels.direct == "yes"
