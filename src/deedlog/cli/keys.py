"""Commands for the key that a store keeps to seal secrets with."""

from deedlog.cli import options, output
from deedlog.cli.output import say
from deedlog.events.errors import NotFound


def rotate_key(
    store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """Seal secrets with a new key from now on. Earlier keys stay, to open what they sealed."""
    with options.writing(store, tenant) as mem:
        made = mem.rotate_key()
    output.say_json({"key": made}) if json else say(f"Made the key {made}. Save it with `deedlog export-key`.")


def export_key(
    store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """Print the store's own keys, for DEEDLOG_OLD_KEYS. A restore elsewhere needs them, and no backup has them."""
    with options.reading(store, tenant) as mem:
        texts = mem._runtime.store.keys.read()
    if not texts:
        raise NotFound("This store keeps no key that you may read. It makes one only to seal without DEEDLOG_KEY.")
    output.say_json({"keys": texts}) if json else say(*texts)
