"""This runs under Home Assistant's Python, and starts its core with MQTT and the automations in a config folder.

Each line of standard input is a JSON request, and gets one line of JSON back with every state and every recorded call.
"""

import asyncio
import json
import sys

from homeassistant import bootstrap, config, core, loader


async def main(folder: str, port: int) -> None:
    hass, calls = core.HomeAssistant(folder), []
    loader.async_setup(hass)
    assert await bootstrap.async_from_config_dict(await config.async_hass_config_yaml(hass), hass)
    # No lock and no phone is at hand, so these two actions only record that they were called.
    for domain, action in (("lock", "unlock"), ("notify", "phone")):
        hass.services.async_register(domain, action, lambda call: calls.append([call.domain, dict(call.data)]))
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    answers = {"broker": "127.0.0.1", "port": port, "other_settings": {"set_client_cert": False, "set_ca_cert": "off"}}
    flow = await hass.config_entries.flow.async_configure(flow["flow_id"], answers)
    assert flow["type"] == "create_entry", flow
    await hass.async_start()
    while line := await hass.async_add_executor_job(sys.stdin.readline):
        match json.loads(line):
            case ["call", domain, action, entity]:
                await hass.services.async_call(domain, action, {"entity_id": entity}, blocking=True)
            case ["set", entity, state]:
                hass.states.async_set(entity, state)
        states = {each.entity_id: each.state for each in hass.states.async_all()}
        print(json.dumps({"states": states, "calls": calls}), flush=True)
    await hass.async_stop()


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
