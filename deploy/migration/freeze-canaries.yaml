# Refuses a new pod template for the target of each Canary that Tranche does not have.
# Flagger has no webhook, so without this a deploy between the two controllers would be missed, or
# reach pods that have traffic. See docs/from-flagger.md.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tranche-freeze-canaries
spec:
  failurePolicy: Fail
  paramKind: { apiVersion: flagger.app/v1beta1, kind: Canary }
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [deployments, daemonsets]
  variables:
    - name: isTarget
      expression: >-
        params.spec.targetRef.kind == object.kind && params.spec.targetRef.name == object.metadata.name
    - name: isTakenOver
      expression: "oldObject.metadata.?annotations[?'tranche.dev/canary-state'].hasValue()"
    # Both controllers park a DaemonSet by its nodeSelector.
    - name: isSame
      expression: >-
        object.spec.template.?metadata == oldObject.spec.template.?metadata
        && [[object.spec.template.spec, oldObject.spec.template.spec], [oldObject.spec.template.spec, object.spec.template.spec]]
        .all(pair, pair[0].all(field, (field == 'nodeSelector' && object.kind == 'DaemonSet')
        || (field in pair[1] && pair[0][field] == pair[1][field])))
  validations:
    - expression: "!variables.isTarget || variables.isTakenOver || variables.isSame"
      message: its Canary is being moved between Flagger and Tranche; deploy again in a few minutes
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tranche-freeze-canaries
spec:
  policyName: tranche-freeze-canaries
  validationActions: [Deny]
  # Each Canary in the workload's namespace.
  paramRef: { selector: {}, parameterNotFoundAction: Allow }
