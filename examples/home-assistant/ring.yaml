blueprint:
  name: Ask for a voicegate code when the bell rings
  description: Presses the gate's button when someone presses the doorbell's.
  domain: automation
  input:
    bell:
      name: The doorbell's button
      selector:
        entity:
          filter: {domain: [binary_sensor, event]}
    button:
      name: The gate's button, "Ask for a code"
      selector:
        entity:
          filter: {integration: mqtt, domain: button}

triggers:
  - trigger: state
    entity_id: !input bell
    not_from: unavailable
    not_to: [unavailable, unknown, "off"]
actions:
  - action: button.press
    target:
      entity_id: !input button
