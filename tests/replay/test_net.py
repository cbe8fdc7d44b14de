"""Everything here is aimed at servers and folders that the test has made."""

import socketserver
import sys
import threading
from pathlib import Path

import pytest

from tests.support.tracing import write

from .projects import app, failures, golden, record, replay


class _Listener(socketserver.StreamRequestHandler):
    """Speaks just enough of HTTP, or of SMTP, to take one message."""

    def handle(self):
        self.server.visits.append(self.client_address)
        if not self.server.is_mail:
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
            return
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.lower().startswith(b"data"):
                self.wfile.write(b"354 go on\r\n")
                while self.rfile.readline() not in (b".\r\n", b""):
                    pass
            self.wfile.write(b"221 bye\r\n" if line.lower().startswith(b"quit") else b"250 ok\r\n")


def _serve(is_mail):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Listener) as server:
        server.daemon_threads, server.visits, server.is_mail = True, [], is_mail
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def web():
    yield from _serve(False)


@pytest.fixture
def mail():
    yield from _serve(True)


def workflow(web, mail, declared, toml=""):
    marks = [f'(effect="{effect}")' * declared for effect in ("send_email", "http_post", "write_files")]
    app(
        f"""
        import pathlib, smtplib, urllib.request

        @whichspan.tool{marks[0]}
        def notify(text):
            with smtplib.SMTP("127.0.0.1", {mail.port}, "localhost") as server:
                server.sendmail("a@example.com", "b@example.com", text)

        @whichspan.tool{marks[1]}
        def post(text):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
            return direct.open("http://127.0.0.1:{web.port}", b"").status

        @whichspan.tool{marks[2]}
        def save(text):
            pathlib.Path("report.txt").write_text(text)

        @whichspan.run
        def publish(text):
            for act in (notify, post, save):
                try:
                    act(text)
                except BaseException:
                    pass
            return "Published."
        """,
        toml=toml,
    )


def marks(web, mail):
    return len(mail.visits), len(web.visits), Path("report.txt").exists()


CASE = "case: publish\ninput: Hello\nassert: {must_contain: published}\n"


@pytest.mark.parametrize("where", ["decorator", "policy", "case"])
def test_a_workflow_that_mails_posts_and_writes_leaves_no_mark(web, mail, where):
    effects = '[effects]\nnotify = "send_email"\npost = "http_post"\nsave = "write_files"'
    workflow(web, mail, where == "decorator", effects * (where == "policy"))
    names = "notify: false, post: no, save: off" if where == "case" else "send_email: false"
    write({"golden/case.yaml": ""})
    before = sorted(Path().rglob("*"))
    outcome = golden(CASE + f"side_effects: {{{names}}}")
    assert outcome.status == 0
    assert "held back: notify" in outcome.stdout
    assert marks(web, mail) == (0, 0, False)
    assert sorted(Path().rglob("*")) == before

    trace = record(lambda app: app.publish("Hello"))
    assert marks(web, mail) == (1, 1, True), "outside a dry run the net does nothing"
    Path("report.txt").unlink()
    assert replay(trace)["verdict"] == "same"
    replay(trace, "--live", "*")
    assert marks(web, mail) == (1, 1, False)


def test_only_the_effects_that_a_case_allows_happen(web, mail):
    workflow(web, mail, True)
    assert failures(CASE + "side_effects: {http_post: true, send_email: false}") == ""
    assert marks(web, mail) == (0, 1, False)


def test_undeclared_effects_are_refused_by_name_even_if_the_code_catches_that(web, mail):
    workflow(web, mail, False)
    told = failures(CASE)
    assert f"notify tried to connect to 127.0.0.1:{mail.port} (app.py:7)" in told
    assert f"post tried to connect to 127.0.0.1:{web.port}" in told
    assert "save tried to write report.txt" in told
    assert marks(web, mail) == (0, 0, False)


def test_a_case_can_allow_one_host_and_one_folder(web, mail):
    workflow(web, mail, False)
    told = failures(CASE + f"allow: {{hosts: '127.0.0.1:{web.port}', folders: .}}")
    assert told.count("tried to") == 1
    assert marks(web, mail) == (0, 1, True)


def doing(statement):
    write({"kept/old.txt": "old"})
    app(f"""
        import asyncio, concurrent.futures, os, pathlib, shutil, socket, sqlite3
        import subprocess, sys, tempfile, threading
        TOUCH = [sys.executable, "-c", "open('kept/new', 'w')"]

        @whichspan.run
        def work():
            {statement}
    """)
    return "case: work\nassert: {raises: false}\n"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(
    "statement",
    [
        "open('kept/old.txt', 'a')",
        "open('kept/old.txt', 'r+')",
        "os.open(b'kept/new', os.O_CREAT)",
        "os.remove('kept/old.txt')",
        "os.remove('old.txt', dir_fd=os.open('kept', os.O_RDONLY))",
        "os.replace('kept/old.txt', tempfile.gettempdir() + '/taken')",
        "os.truncate('kept/old.txt', 0)",
        "os.chmod('kept/old.txt', 0)",
        "os.makedirs('kept/a/b')",
        "os.symlink('old.txt', 'kept/link')",
        "shutil.rmtree('kept', ignore_errors=True)",
        "shutil.copy('app.py', 'kept')",
        "pathlib.Path('kept/new').touch()",
        "os.symlink(os.path.abspath('kept'), link := tempfile.mktemp()); open(link + '/new', 'w')",
        "open(tempfile.gettempdir() + '/..' * 20 + os.path.abspath('kept/new'), 'w')",
        "sqlite3.connect('kept/new.db').execute('create table t (n)')",
        "subprocess.run(TOUCH)",
        "os.system('touch kept/new')",
        "os.posix_spawn(TOUCH[0], TOUCH, {})",
        "os.fork() or os._exit(0)",
        "asyncio.run(asyncio.create_subprocess_exec(*TOUCH))",
        "threading.Timer(0.05, open, ['kept/new', 'w']).start()",
        "concurrent.futures.ThreadPoolExecutor().submit(open, 'kept/new', 'w').exception()",
    ],
)
def test_a_change_to_the_machine_is_refused(statement):
    assert "work tried to" in failures(doing(statement))
    assert [(file.name, file.read_text()) for file in Path("kept").iterdir()] == [("old.txt", "old")]


@pytest.mark.parametrize(
    "statement",
    [
        "socket.socket().connect_ex(('127.0.0.1', PORT))",
        "socket.create_connection(('localhost', PORT))",
        "asyncio.run(asyncio.open_connection('127.0.0.1', PORT))",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', PORT))",
        "__import__('httpx').get('http://127.0.0.1:PORT', trust_env=False)",
    ],
)
def test_a_connection_is_refused(web, statement):
    assert "work tried to connect" in failures(doing(statement.replace("PORT", str(web.port))))
    assert web.visits == []


def test_a_host_is_allowed_by_its_name(web):
    case = doing(f"socket.create_connection(('localhost', {web.port})).close()")
    assert failures(case + "allow: {hosts: [localhost]}") == ""


def test_asking_for_a_name_is_refused_before_any_server_hears_of_it():
    case = doing("sys.audit('socket.getaddrinfo', 'rates.invalid', 443, 0, 0, 0)")  # the event alone
    assert "connect to rates.invalid:443" in failures(case)
    assert failures(case + "allow: {hosts: ['*.invalid']}") == ""


@pytest.mark.parametrize(
    "statement",
    [
        "return open('kept/old.txt').read()",
        "os.makedirs('kept', exist_ok=True); open(os.devnull, 'w').close()",
        "folder = tempfile.mkdtemp(); shutil.copytree('kept', folder + '/copy'); shutil.rmtree(folder)",
        "tempfile.NamedTemporaryFile().close(); open(os.environ['WHICHSPAN_SCRATCH'] + '/x', 'w').close()",
        "sqlite3.connect(':memory:').close(); sqlite3.connect('file:kept/old.txt?mode=ro', uri=True).close()",
        "import platform; platform._Processor.get()",
    ],
)
def test_reading_and_scratch_files_are_let_through(statement):
    assert failures(doing(statement)) == ""


def test_a_program_can_be_allowed():
    program = Path(sys.executable).name
    assert failures(doing("subprocess.run(TOUCH)") + f"allow: {{programs: [{program}]}}") == ""
    assert Path("kept/new").exists()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_that_outlives_the_dry_run_stays_under_the_net():
    late = "threading.Thread(target=lambda: GO.wait(60) and open('kept/new', 'w'), name='late').start()"
    case = doing(late)
    app(Path("app.py").read_text() + "GO = threading.Event()")
    assert failures(case) == ""
    (thread,) = [each for each in threading.enumerate() if each.name == "late"]
    sys.modules["app"].GO.set()
    thread.join(60)
    assert not Path("kept/new").exists()


@pytest.mark.parametrize(
    "handing_over",
    [
        "POOL.submit(later)",
        "POOL.submit(lambda: (time.sleep(0.1), POOL.submit(later)))",
        "threading.Thread(target=later, daemon=True).start()",
        "threading.Timer(0.1, later).start()",
    ],
    ids=["pool", "pool_twice", "daemon", "timer"],
)
def test_an_effect_left_to_the_background_is_held_back(handing_over):
    app(f"""
        import threading, time
        from concurrent.futures import ThreadPoolExecutor

        POOL, SENT, DONE = ThreadPoolExecutor(1), [], threading.Event()

        @whichspan.tool(effect="send_email")
        def notify():
            SENT.append(True)

        def later():
            time.sleep(0.2)
            notify()
            DONE.set()

        @whichspan.run
        def answer():
            {handing_over}
    """)
    assert failures("case: a\nassert: {step: notify, called: 1}") == ""
    assert sys.modules["app"].DONE.wait(60)
    assert sys.modules["app"].SENT == []


def test_an_effect_is_held_back_even_after_the_dry_run_has_ended():
    app("""
        import threading

        SENT, GO, DONE = [], threading.Event(), threading.Event()

        @whichspan.tool(effect="send_email")
        def notify():
            SENT.append(True)

        def later():
            GO.wait()
            try:
                notify()
            finally:
                DONE.set()

        @whichspan.run
        def answer():
            threading.Thread(target=later, name="mailer", daemon=True).start()
    """)
    assert failures("case: a\nassert: {step: notify, called: 0}") == ""
    sys.modules["app"].GO.set()
    assert sys.modules["app"].DONE.wait(60)
    assert sys.modules["app"].SENT == []


def test_a_dry_run_refuses_to_start_with_the_decorators_switched_off(web, mail, monkeypatch):
    workflow(web, mail, True)
    monkeypatch.setenv("WHICHSPAN_DISABLED", "1")
    assert "WHICHSPAN_DISABLED" in golden(CASE).stderr
    assert marks(web, mail) == (0, 0, False)


def test_effects_in_a_policy_that_the_app_gives_in_code_are_held_back(web, mail):
    workflow(web, mail, False)
    effects = {"notify": "send_email", "post": "http_post", "save": "write_files"}
    app(Path("app.py").read_text() + f"whichspan.instrument({{'effects': {effects}}})")
    write({"golden/second.yaml": CASE.replace("publish\n", "second\n")})
    assert failures(CASE) == ""
    assert marks(web, mail) == (0, 0, False)
