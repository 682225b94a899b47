import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rtstan.engine.processes import stop_children, supervised


def test_sigterm_acts_like_ctrl_c_only_inside_the_block():
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt), supervised():
        signal.raise_signal(signal.SIGTERM)
    assert signal.getsignal(signal.SIGTERM) is before


def test_other_threads_leave_the_handler_alone():
    def handler_inside():
        with supervised():
            return signal.getsignal(signal.SIGTERM)

    with ThreadPoolExecutor() as pool:
        assert pool.submit(handler_inside).result() is signal.getsignal(signal.SIGTERM)


def test_only_matching_children_are_stopped_with_their_own(machine):
    chain = subprocess.Popen([machine.script(machine.root / "chain", machine.STALL)])
    bystander = machine.start_python("import time; time.sleep(60)")
    tree = [psutil.Process(chain.pid), *machine.wait_until_stalled(chain)]
    stop_children(str(machine.root / "chain"))
    assert machine.survivors(tree) == []
    assert chain.wait() == -signal.SIGKILL  # its owner still learns that it failed
    assert bystander.poll() is None
