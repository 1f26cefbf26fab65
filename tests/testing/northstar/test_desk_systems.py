import os
import subprocess
import sys
import time

import httpx
import pytest

from deedlog.testing.northstar.desk_systems import BillingClient, BillingRecords, billing_server

PAY = """
from deedlog.testing.northstar.desk_systems import BillingClient
BillingClient({port}, times_out=False).pay("k", 1, 100)
"""


def test_billing_is_not_called_through_a_proxy(tmp_path):
    records = BillingRecords(tmp_path / "billing.jsonl")
    with billing_server(records, honours_keys=False, stalls_once=False) as port:
        # The mock is also the proxy, which would be sent the whole URL as the path.
        proxied = os.environ | {"http_proxy": f"http://127.0.0.1:{port}", "no_proxy": ""}
        subprocess.run([sys.executable, "-c", PAY.format(port=port)], env=proxied, check=True)
    assert [request["path"] for request in records.requests()] == ["/refunds"]


def test_a_stalled_payment_is_made_and_times_out_early(tmp_path):
    records = BillingRecords(tmp_path / "billing.jsonl")
    with billing_server(records, honours_keys=False, stalls_once=True) as port:
        client, began = BillingClient(port, times_out=True), time.monotonic()
        with pytest.raises(httpx.ReadTimeout):
            client.pay("k", 1, 100)
        assert time.monotonic() - began < 15  # The usual time-out is 20 s.
        assert [receipt.id for receipt in client.lookup("k")] == ["re_1"]
