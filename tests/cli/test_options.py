"""Every command takes its input by the same options."""

import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

import semrecall
from semrecall.cli.inputs import RunFiles
from tests.cli.common import COMMANDS, options_of

CASES = Path(__file__).parents[1] / "cases" / "files"
GRADES = "--grade Exact=2 --grade Partial=1 --grade Irrelevant=0"


@pytest.mark.parametrize(
    "name", ["metrics", "compare", "evaluate", "agreement", "import", "tune", "judges check"]
)
def test_whatever_reads_labels_takes_all_the_options_for_them(name):
    wanted = {"--qrels", "--grade", "--column", "--scale", "--skip-off-scale", "--relevant-from"}
    assert wanted <= options_of(name)


@pytest.mark.parametrize(
    "name", ["metrics", "compare", "evaluate", "judge", "truth", "tune", "judges check"]
)
def test_whatever_reads_texts_takes_all_the_options_for_them(name):
    assert {"--queries", "--corpus", "--beir", "--column"} <= options_of(name)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_is_taken_twice_unless_it_repeats(cli, name):
    for option in COMMANDS[name].params:
        if option.param_type_name == "option" and not option.multiple:
            given = option.opts[-1] if option.is_flag else f"{option.opts[-1]} 1"
            said = cli(f"{name} {given} {given.replace(option.opts[-1], option.opts[0])}", 2).stderr
            assert f"{option.opts[0]} is given 2 times" in said


def test_a_name_cannot_be_given_two_values(cli):
    line = "evaluate --qrels nist.qrels --run found.run --grade good=1 --grade good=2"
    assert "'good' already has a value" in cli(line, 2).stderr


def test_version_is_that_of_the_package(cli):
    assert cli("--version").stdout == f"semrecall {version('semrecall')}\n"


def test_named_grades_count_in_every_command(cli, offline_folder):
    shutil.copytree(CASES / "named-grades", offline_folder, dirs_exist_ok=True)
    line = "evaluate --qrels label.csv --run a.run --measure nDCG@10 --json"
    assert "--grade" in cli(line, 2).stderr
    assert cli(f"{line} {GRADES}").json["measures"]["nDCG@10"] == pytest.approx(0.8597, abs=5e-5)
    labels = f"--qrels label.csv {GRADES} --relevant-from 2 --json"
    assert cli(f"metrics --truth a.run --run a.run {labels}").json["semantic_recall"]["mean"] == 1
    shutil.copy("label.csv", "again.csv")
    assert cli(f"agreement --qrels again.csv {labels}").json["pairs"][0]["n"] == 3


def test_a_column_can_be_chosen_for_one_file(cli, offline_folder):
    shutil.copytree(CASES / "pyterrier-column", offline_folder, dirs_exist_ok=True)
    (offline_folder / "test.tsv").write_text("query-id\tcorpus-id\tscore\n1\ta\t1\n")
    line = "evaluate --qrels test.tsv --run res.csv --measure RR --json --column"
    assert cli(f"{line} ./res.csv:doc_id=docno").json["measures"] == {"RR": 1}
    assert "there is no file re.csv" in cli(f"{line} re.csv:doc_id=docno", 2).stderr


def test_a_chosen_column_leaves_a_file_without_a_header_alone(cli, offline_folder):
    shutil.copytree(CASES / "pyterrier-column", offline_folder, dirs_exist_ok=True)
    line = "evaluate --qrels a.qrels --run res.csv --measure RR --json"
    assert "--column" in cli(line, 2).stderr
    assert cli(f"{line} --column doc_id=docno").json["measures"] == {"RR": 1}


@pytest.mark.parametrize("file", ["", "q.csv:"])
def test_columns_can_be_chosen_for_the_queries_and_the_corpus(offline_folder, file):
    (offline_folder / "q.csv").write_text("Frage;Wortlaut;Thema\n1;tea;drinks\n")
    (offline_folder / "c.csv").write_text("Dok;Inhalt\na;green\n")
    (offline_folder / "a.run").write_text("1 Q0 a 1 2 t\n")
    chosen = [f"{file}{pair}" for pair in ("query_id=Frage", "query=Wortlaut", "tags=Thema")]
    chosen += ["doc_id=Dok", "text=Inhalt"]
    files = RunFiles(chosen, "q.csv", "c.csv", None, None)
    (query,) = files.candidates(["a.run"], None).queries
    assert (query.id, query.text, query.tags) == ("1", "tea", {"Thema": "drinks"})
    assert query.candidates[0].text == "green"

    (offline_folder / "c.csv").write_text("id;Inhalt\na;black\n")
    assert files.candidates(["a.run"], None).queries[0].candidates[0].text == "black"


def test_a_column_meant_for_another_file_is_met_with_how_to_say_so(cli, offline_folder):
    (offline_folder / "labels.csv").write_text("qid,Dok,grade\n1,a,1\n")
    (offline_folder / "run.csv").write_text("qid,docid,score\n1,a,1\n")
    line = "evaluate --qrels labels.csv --run run.csv --measure RR --json --column"
    assert "--column FILE:ROLE=NAME" in cli(f"{line} doc_id=Dok", 2).stderr
    assert cli(f"{line} labels.csv:doc_id=Dok").json["measures"] == {"RR": 1}


def test_python_has_the_version_that_the_command_prints(cli):
    assert cli("--version").stdout.split() == ["semrecall", semrecall.__version__]


def test_each_file_of_labels_keeps_its_own_column(cli, offline_folder):
    for name in "ab":
        (offline_folder / f"{name}.csv").write_text("qid,docid,draft,final\n1,a,0,1\n1,b,1,0\n")
    chosen = "--column a.csv:grade=draft --column b.csv:grade=final"
    assert cli(f"agreement a.csv b.csv {chosen} --json").json["pairs"][0]["agreement"] == 0


def test_the_queries_and_the_corpus_keep_their_own_columns(offline_folder):
    (offline_folder / "q.csv").write_text("id,query,long\n1,tea,which tea\n")
    (offline_folder / "c.csv").write_text("id,text,long\na,green,green tea\n")
    (offline_folder / "a.run").write_text("1 Q0 a 1 2 t\n")

    def read(chosen):
        files = RunFiles([chosen], "q.csv", "c.csv", None, None)
        (query,) = files.candidates(["a.run"], None).queries
        return query.text, query.candidates[0].text

    assert read("c.csv:query=long") == ("tea", "green")
    assert read("text=long") == read("c.csv:text=long") == ("tea", "green tea")
    with pytest.raises(semrecall.SemrecallError, match="the role query"):
        read("q.csv:text=long")


@pytest.mark.parametrize("option", ["--save-as", "--dataset", "--group-by", "--weights"])
def test_an_empty_value_does_not_pass_for_none(cli, option):
    assert f"{option} is empty" in cli(f"metrics --run found.run {option} ''", 2).stderr


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("batches 1234 --dataset d", "--dataset goes only"),
        ("datasets d --deleted", "--deleted goes only"),
        ("import c.gz --cache --random-sample", "--random-sample goes only"),
        ("export c.gz --cache --revision 1", "--revision goes only"),
        ("export --dataset d --index shop", "--index goes only"),
        ("evaluate --qrels nist.qrels --run found.run --scale 3-0", "--scale 3-0"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(cli, line, option):
    assert option in cli(line, 2).stderr
