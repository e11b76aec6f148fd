"""The status and the report never say that all is well when it is not."""

from groups import Link, report, set_role, standby_pair
from harness import random_bytes, wait_until
from relay import Fault


def test_neither_site_is_well_during_a_first_copy(lab):
    a, b = lab.site("a").start(), lab.site("b").start()
    bucket = a.bucket()
    for number in range(100):
        (bucket / str(number)).write_bytes(random_bytes(1 << 20, number))
    a.sync()
    # No large request gets through.
    relay = lab.relay(b)
    relay.set(Fault.RESET)
    a.add_peer(b)
    for site in (a, b):
        wait_until(lambda site=site: "first copy" in str(site.warnings()), "the warning")
        assert site.check()[0] != 0
    assert b.status()["state"] == "syncing"
    relay.set(Fault.NONE)
    a.restart()
    a.sync(peers=True)
    wait_until(lambda: [site.check()[0] for site in (a, b)] == [0, 0], "both to be well")


def test_a_group_without_an_active_site_is_critical(lab):
    a, b, _ = standby_pair(lab)
    set_role(a, "passive")
    for site in (a, b):
        wait_until(lambda site=site: "every site is passive" in site.check()[1], "the alarm")
        assert site.check()[0] == 2
    set_role(b, "active")
    wait_until(lambda: [site.check()[0] for site in (a, b)] == [0, 0], "both to be well")


def test_the_report_judges_by_the_worst_whole_cut(lab):
    a, b = lab.site("a").start(), lab.site("b").start()
    link = Link(lab, a, b)
    a.sync(peers=True)
    idle = a.xlfs("report", a.mnt, "--rpo", "2s").stdout
    assert "within the objective" not in idle and "NOT MEASURED: nothing has been written" in idle

    bucket = a.bucket()
    for number in range(200):
        (bucket / str(number)).write_text("quick")
    a.sync(peers=True)
    link.set(Fault.HANG)
    (bucket / "slow").write_text("")
    seen = wait_until(lambda: (rpo := a.peer(b)["rpo_seconds"]) > 3 and rpo, "the RPO to grow")
    link.set(Fault.NONE)
    a.sync(peers=True)
    assert report(a, "report")["peers"][0]["worst_rpo_seconds"] >= seen
    document = a.xlfs("report", a.mnt, "--rpo", "2s").stdout
    assert "over the objective" in document and "within the objective" not in document
