blueprint:
  name: Unlock for a voicegate member
  description: Unlocks a lock when a member has answered the gate's code.
  domain: automation
  input:
    voice:
      name: The gate's Voice event
      selector:
        entity:
          filter: {integration: mqtt, domain: event}
    lock:
      name: The lock
      selector:
        entity:
          filter: {domain: lock}

triggers:
  # An event entity shows its last event again when it becomes available, and that must not unlock.
  - trigger: state
    entity_id: !input voice
    not_from: unavailable
    not_to: [unavailable, unknown]
conditions:
  - "{{ trigger.to_state.attributes.event_type == 'accept' }}"
  # These two keep the door locked if the accept is old, or if either machine's clock is wrong.
  - "{{ now().timestamp() < trigger.to_state.attributes.expires }}"
  - "{{ now().timestamp() > trigger.to_state.attributes.time - 2 }}"
actions:
  - action: lock.unlock
    target:
      entity_id: !input lock
