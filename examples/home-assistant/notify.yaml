blueprint:
  name: Notify a phone of voicegate events
  description: Sends a message when a member is let in, when a barred member is turned away, or when the gate has an alert.
  domain: automation
  input:
    voice:
      name: The gate's Voice event
      selector:
        entity:
          filter: {integration: mqtt, domain: event}
    notifier:
      name: The phone's notify action
      description: Such as notify.mobile_app_my_phone. Developer tools lists them under Actions.
      selector:
        text:
    kinds:
      name: What to be told of
      default: [accept, barred, alert]
      selector:
        select:
          multiple: true
          options:
            - {value: accept, label: A member answered the code}
            - {value: barred, label: A barred member was turned away}
            - {value: alert, label: A fault or a played recording}

mode: queued
triggers:
  - trigger: state
    entity_id: !input voice
    not_from: unavailable
    not_to: [unavailable, unknown]
variables:
  kinds: !input kinds
  event: "{{ trigger.to_state.attributes }}"
conditions:
  - "{{ event.event_type in kinds }}"
actions:
  - action: !input notifier
    data:
      title: "Door: {{ event.gate }}"
      message: >-
        {% if event.event_type == 'accept' %}{{ event.speaker }} answered the code.
        {% elif event.event_type == 'barred' %}{{ event.barred }} was turned away: {{ event.reason | replace('_', ' ') }}.
        {% else %}{{ event.detail }}{% endif %}
