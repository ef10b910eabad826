"""Starting a scan takes privilege, so we ask NetworkManager, which also knows when one would do harm."""

from jeepney import DBusAddress, DBusErrorResponse, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from firmware_bridge.devices.wifi.settings import SCAN_ACTION
from firmware_bridge.errors import UserError

SERVICE = "org.freedesktop.NetworkManager"
TIMEOUT_S = 5.0


def request_scan(interface: str) -> None:
    manager = DBusAddress("/org/freedesktop/NetworkManager", SERVICE, SERVICE)
    try:
        with open_dbus_connection("SYSTEM") as bus:
            find = new_method_call(manager, "GetDeviceByIpIface", "s", (interface,))
            (path,) = unwrap_msg(bus.send_and_get_reply(find, timeout=TIMEOUT_S))
            device = DBusAddress(path, SERVICE, f"{SERVICE}.Device.Wireless")
            scan = new_method_call(device, "RequestScan", "a{sv}", ({},))
            unwrap_msg(bus.send_and_get_reply(scan, timeout=TIMEOUT_S))
    except DBusErrorResponse as error:
        if error.name.endswith(".NotAllowed"):  # it is scanning or connecting just now
            return
        if error.name.endswith(("PermissionDenied", "AccessDenied")):
            raise UserError(
                f"NetworkManager does not let this user scan on {interface}. Allow the polkit action "
                f"{SCAN_ACTION}, as `sudo wayfix service install` does for the service."
            ) from None
        raise UserError(
            f"NetworkManager is not running, or does not manage {interface} ({error.name})."
        ) from None
    except (OSError, ValueError) as error:  # jeepney's failure to authenticate is a ValueError
        raise UserError(f"Cannot reach NetworkManager on the system bus ({error}).") from None
