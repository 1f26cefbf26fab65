"""A fake of Stripe's refunds API, which follows the rules in Stripe's documentation."""

import threading
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit


def error(status, message, kind="invalid_request_error", **more):
    return status, {"error": {"type": kind, "message": message, **more}}


class Stripe:
    """`faults` holds what happens to the next requests that create a refund:

    429 or 401, before the key is looked at; 400 or 500, which are stored; "late", a stored 500 that `complete_late`
    carries out; "dropped", which hangs up before it does anything; "lost", which hangs up after; a refund's status; or
    a function, which is called after the refund is made and while its key is still in use.
    """

    def __init__(self, clock):
        self.clock, self.lock = clock, threading.Lock()
        self.payments = {"pi_1": 10_000, "pi_2": 10_000}
        self.refunds, self.events, self.requests, self.faults, self.late = [], [], [], [], []
        self.keys = {}

    @property
    def paid(self):
        return [each["amount"] for each in self.refunds if each["status"] not in ("failed", "canceled")]

    @property
    def posts(self):
        return [path for method, path in self.requests if method == "POST"]

    def __call__(self, request):
        self.requests.append((request.method, request.path))
        url = urlsplit(request.path)
        if request.method == "POST":
            return self._post(request.headers["Idempotency-Key"], dict(parse_qsl(request.body.decode())))
        if url.path in ("/v1/refunds", "/v1/events"):
            return self._list(url.path, dict(parse_qsl(url.query)))
        return 200, next(each for each in self.refunds if url.path == f"/v1/refunds/{each['id']}")

    def refund(self, payment, amount, metadata=(), status="succeeded"):
        self.refunds.append(
            refund := {
                "object": "refund",
                "id": f"re_{len(self.refunds) + 1}",
                "amount": amount,
                "currency": "usd",
                "payment_intent": payment,
                "charge": payment.replace("pi_", "ch_"),
                "created": int(self.clock().timestamp()),
                "metadata": dict(metadata),
                "status": status,
            }
        )
        return dict(refund)

    def change(self, refund, status):
        before, refund["status"] = refund["status"], status
        data = {"object": dict(refund)} | ({} if status == "failed" else {"previous_attributes": {"status": before}})
        kind = "refund.failed" if status == "failed" else "refund.updated"
        created = int(self.clock().timestamp())
        self.events.append(
            {"object": "event", "id": f"evt_{len(self.events)}", "type": kind, "created": created, "data": data}
        )

    def complete_late(self):
        self._execute(self.late.pop(), "succeeded")

    def _post(self, key, params):
        fault = self.faults.pop(0) if self.faults else "succeeded"
        if fault == "dropped":
            return None
        if fault in (401, 429):
            return error(fault, "Not now")
        if len(key) > 255 or not key.isascii():
            return error(400, "Invalid idempotency key")
        with self.lock:
            stored = self.keys.get(key)
            if stored and self.clock() - stored["time"] < timedelta(hours=24):
                if stored["answer"] is None:
                    return error(409, "Another request is using this key", code="idempotency_key_in_use")
                if stored["params"] != params:
                    return error(400, "This key was first used with other parameters", "idempotency_error")
                return *stored["answer"], {"Idempotent-Replayed": "true", "Stripe-Should-Retry": "false"}
            stored = self.keys[key] = {"time": self.clock(), "params": params, "answer": None}
        if fault == 400:
            answer = error(400, "The balance is too low", code="balance_insufficient")
        elif fault in (500, "late"):
            self.late += [params] * (fault == "late")
            answer = error(500, "Something went wrong", "api_error")
        else:
            answer = self._execute(params, fault if fault in ("pending", "requires_action", "failed") else "succeeded")
        if callable(fault):
            fault()
        stored["answer"] = answer
        return None if fault == "lost" else answer

    def _execute(self, params, status):
        payment = params.get("payment_intent") or params["charge"].replace("ch_", "pi_")
        if payment not in self.payments:
            return error(400, f"No such payment: {payment}", code="resource_missing")
        standing = (each for each in self.refunds if each["status"] not in ("failed", "canceled"))
        left = self.payments[payment] - sum(each["amount"] for each in standing if each["payment_intent"] == payment)
        if (amount := int(params.get("amount", left))) > left:
            return error(400, "The amount is more than is left of the payment", param="amount")
        metadata = {name[9:-1]: value for name, value in params.items() if name.startswith("metadata[")}
        return 200, self.refund(payment, amount, metadata, status)

    def _list(self, path, query):
        found = (self.refunds if path == "/v1/refunds" else self.events)[::-1]
        for field in {"payment_intent", "charge"} & query.keys():
            if query[field].replace("ch_", "pi_") not in self.payments:
                return error(400, f"No such payment: {query[field]}", code="resource_missing")
            found = [each for each in found if each[field] == query[field]]
        if types := [value for name, value in query.items() if name.startswith("types[")]:
            found = [each for each in found if each["type"] in types]
        found = [each for each in found if each["created"] >= int(query.get("created[gte]", 0))]
        if after := query.get("starting_after"):
            found = found[[each["id"] for each in found].index(after) + 1 :]
        if not 1 <= (limit := int(query.get("limit", 10))) <= 100:
            return error(400, "Invalid limit")
        return 200, {"object": "list", "url": path, "data": found[:limit], "has_more": len(found) > limit}
