import pickle

import pytest
from apache_beam.pipeline import PipelineVisitor

from recordmill import Arrays, Audio, Images, Recipe, Table
from recordmill.pipelines.job import plan_job
from recordmill.pipelines.running import make_graph


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("source", "settings", "function"),
    [
        (Images("in"), {}, None),
        (Images("in.zip"), {"near_duplicates": "drop", "folds": 3}, dict),
        (Audio("in"), {"group_by": "p"}, None),
        (Table("in", type={"photo": "image"}), {"near_duplicates": "group"}, None),
        (Table("in"), {"split_by_time": "day", "rebuild": True}, dict),
        (Arrays("in", image="x"), {"near_duplicates": "drop"}, None),
    ],
)
@pytest.mark.usefixtures("here")
def test_no_pcollection_is_both_a_main_and_a_side_input(source, settings, function, dry_run):
    """FnApiRunner leaves such a side input empty, in about one run out of six."""
    mains, sides = set(), set()

    class Inputs(PipelineVisitor):
        def visit_transform(self, node):
            mains.update(node.inputs)
            sides.update(each.pvalue for each in node.side_inputs)

    job = plan_job(Recipe(source, "out", **settings), dry_run, function and pickle.dumps(function))
    make_graph(job).visit(Inputs())
    assert len(sides) > 5
    assert sorted(map(str, mains & sides)) == []
