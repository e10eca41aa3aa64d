apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: needslabels}
spec:
  crd:
    spec:
      names: {kind: NeedsLabels}
      validation:
        openAPIV3Schema:
          type: object
          properties:
            keys: {type: array, items: {type: string}, default: [team]}
            verb: {type: string, enum: [add, set], default: add}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package needslabels

        import data.lib.words

        violation[{"msg": words.advice(key)}] {
          key := input.parameters.keys[_]
          not input.review.object.metadata.labels[key]
        }
      libs:
        - |
          package lib.words

          advice(key) = sprintf("%v the label %v", [input.parameters.verb, key])
