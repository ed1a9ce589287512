import shutil

from oarlock_service.core.cpu_metrics import CpuCollector


def test_the_wait_for_a_core_never_falls_when_a_thread_ends(tmp_path):
    def waited(**seconds):
        for thread, wait in seconds.items():
            (tmp_path / thread).mkdir(exist_ok=True)
            (tmp_path / thread / "schedstat").write_text(f"999 {wait * 10**9} 7\n")
        samples = {sample.name: sample.value for metric in collector.collect() for sample in metric.samples}
        assert samples["oarlock_cores"] == 3
        return samples["oarlock_cpu_wait_seconds_total"]

    collector = CpuCollector(3, tmp_path)
    (tmp_path / "just ended").mkdir()
    assert waited(a=1, b=10) == 11
    shutil.rmtree(tmp_path / "b")
    assert waited(a=2, c=4) == 16
