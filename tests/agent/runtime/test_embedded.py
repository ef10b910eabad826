from paho.mqtt import publish, subscribe

from agent.runtime.mqtt.embedded import LOOPBACK, embedded_broker, free_port


def test_a_client_gets_only_the_retained_messages_that_it_asked_for():
    where = {"hostname": LOOPBACK, "port": free_port()}
    with embedded_broker(where["port"]):
        publish.multiple([("status", "a", 1, True), ("zone", "b", 1, True)], **where)
        assert subscribe.simple("status", client_id="view", clean_session=False, **where).topic == "status"
        assert subscribe.simple("zone", **where).topic == "zone"
