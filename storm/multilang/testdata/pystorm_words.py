"""A spout and a bolt that know only pystorm. The argument says which to run."""

import os
import sys

from pystorm import Bolt, ReliableSpout


class Lines(ReliableSpout):
    max_fails = 1000

    def initialize(self, conf, context):
        self.lines = list(enumerate(conf["lines"]))

    def next_tuple(self):
        if self.lines:
            number, line = self.lines.pop(0)
            self.emit([2**63 - 1 - number, line], tup_id=2**63 - 1 - number)

    def ack(self, tup_id):
        super().ack(tup_id)
        self.log(f"acked {tup_id}")


class Split(Bolt):
    def initialize(self, conf, context):
        self.marker = conf["marker"]

    def process(self, tup):
        if tup.values.text == "crash" and not os.path.exists(self.marker):
            os.mkdir(self.marker)
            raise ValueError("once")
        for word in tup.values.text.split():
            tasks = self.emit([tup.values.id, word], need_task_ids=True)
            assert [self.context["task->component"][str(task)] for task in tasks] in (["words"], [])


{"spout": Lines, "bolt": Split}[sys.argv[1]]().run()
