"""A shop whose file is the truth about what was reserved, charged and shipped, with effects that undo each other."""

from datetime import timedelta

import deedlog


class Shop:
    """It ignores keys. `faults` maps "before NAME" or "after NAME" to what happens there, once."""

    def __init__(self, path, *, has_lookup=True, **undo_options):
        self.path, self.faults = path, {}
        path.touch()
        self.provider = deedlog.Provider("shop", lookup=self.lookup if has_lookup else None, settle=timedelta(0))
        self.release = self.effect("release", **undo_options)
        self.uncharge = self.effect("uncharge", **undo_options)
        self.reserve = self.effect("reserve", undo=self.release)
        self.charge = self.effect("charge", undo=self.uncharge)
        self.ship = self.effect("ship")

    @property
    def done(self):
        return [line.split()[0] for line in self.path.read_text().splitlines()]

    def lookup(self, key):
        lines = (line.split() for line in self.path.read_text().splitlines())
        return [deedlog.Receipt(key, name, result=name) for name, found in lines if found == key]

    def effect(self, name, **options):
        defaults = {"key": f"{name}-{{order}}", "record": "order-{order}", "name": name, "wait": timedelta(0)}

        @deedlog.effect(self.provider, **defaults | options)
        def act(order, *, key):
            self.faults.pop(f"before {name}", lambda: None)()
            with self.path.open("a") as file:
                file.write(f"{name} {key}\n")
            self.faults.pop(f"after {name}", lambda: None)()
            return name

        return act

    def sell(self, run, order=1):
        run.call(self.reserve, order=order)
        run.call(self.charge, order=order)
