"""The whole server, on the double."""

import signal

import pytest

from tests.cuda.support import picture, write_model_with_a_host_op

Server = pytest.importorskip("tests.support.server").Server


class EmulatedServer(Server):
    module = "tests.cuda.serve"

    def suffer(self, fault):
        self.process.send_signal(fault)
        self.wait_for_log(f"{fault.name} arrived")


@pytest.mark.usefixtures("machine")
def test_metrics_out_of_memory_and_a_sticky_error(tmp_path):
    folder = write_model_with_a_host_op(tmp_path / "sums")
    with EmulatedServer(folder, "--device", "cuda", "--precision", "fp16", "--gpu-memory-limit", "64MiB") as server:
        assert server.infer("sums", picture(5, 6))["y"].shape == (1, 2, 5, 6)
        for name in ("transferred_bytes_total", "device_seconds_total", "pinned_bytes"):
            assert server.metric(f"oarlock_{name}") > 0, name
        assert server.metric("oarlock_arena_bytes", memory="device") > 0

        server.suffer(signal.SIGUSR1)
        reply = server.post_tensors("sums", picture(400, 400))
        assert (reply.status_code, reply.json()) == (503, {"error": "GPU 0 is out of memory"})
        assert server.post_tensors("sums", picture(5, 6)).status_code == 200
        assert server.http.get("/v2/health/live").status_code == 200

        server.suffer(signal.SIGUSR2)
        assert server.post_tensors("sums", picture(5, 6)).status_code >= 500
        live = server.http.get("/v2/health/live")
        assert live.status_code == 503
        assert "cudaErrorIllegalAddress" in live.json()["error"]
