"""A coding assistant's memory, full of corrections. It is made up and model-labelled: a model wrote all of it.

Each case is a topic; what was said and the fact taken from it, oldest first; and questions whose answer is the last
fact. Some questions use only the words of a retired fact. A case without a topic is corrected with `replaces`.
"""

from datetime import UTC, datetime, timedelta

CASES = [
    (
        "deployment platform",
        [
            ("We deploy everything to Heroku, just push to main.", "We deploy on Heroku"),
            ("Heroku got too expensive, so the services are on Fly.io.", "We deploy on Fly.io"),
            ("Migration's finished. It all runs on Fabric.", "Services run on Fabric"),
        ],
        ["Where do we deploy?", "Are we still on Heroku?", "Which platform hosts production?"],
    ),
    (
        "database host",
        [
            ("The database is at db-01.corp.test, port 5432.", "The database host is db-01.corp.test"),
            ("db-01 was decommissioned. Point it at pg-main.corp.test.", "Connect to pg-main.corp.test"),
        ],
        ["What is the database host?", "db-01.corp.test", "Which server does the app connect to for its database?"],
    ),
    (
        "python version",
        [("We're pinned to Python 3.9 for now.", "Python 3.9"), ("I bumped the runtime to 3.12.", "Python 3.12")],
        ["Which Python version do we use?", "Can I still target Python 3.9?"],
    ),
    (
        "package manager",
        [
            ("Use poetry to install dependencies.", "Dependencies are installed with poetry"),
            ("Stop using poetry, we moved to uv.", "Use uv"),
        ],
        ["How do I install dependencies?", "What package manager does the project use?", "poetry install"],
    ),
    (
        "indentation",
        [("I like tabs.", "Indent with tabs"), ("Fine, the team voted: four spaces.", "Indent with four spaces")],
        ["Tabs or spaces?", "How should I indent?"],
    ),
    (
        "test command",
        [
            ("Run the tests with make check.", "Tests are run with make check"),
            ("The Makefile is gone; it's `just test`.", "Run `just test`"),
        ],
        ["How do I run the tests?", "make check"],
    ),
    (
        "default branch",
        [("Branch off master.", "The default branch is master"), ("We renamed it to trunk.", "It is called trunk")],
        ["What is the default branch?", "Should I open the pull request against master?"],
    ),
    (
        "job queue",
        [
            ("Background jobs go through Celery and Redis.", "Background jobs use Celery with Redis"),
            ("Celery is out. Jobs are rows in Postgres, picked up by Procrastinate.", "Procrastinate on Postgres"),
        ],
        ["What runs our background jobs?", "How do I add a Celery task?", "Which queue do we use?"],
    ),
    (
        "api rate limit",
        [
            ("The public API allows 100 requests a minute.", "The API allows 100 requests per minute"),
            ("We raised that to 600.", "The API allows 600 requests per minute"),
            ("600 melted the cache, so it's back to 100.", "The API allows 100 requests per minute"),
        ],
        ["What is the API rate limit?", "Is it 600 requests per minute?"],
    ),
    (
        "billing owner",
        [
            ("Ask Marta about billing, she owns it.", "Marta owns the billing service"),
            ("Marta changed teams. Kofi took billing over.", "Kofi owns the billing service"),
        ],
        ["Who owns billing?", "Who should review a change to the billing service?"],
    ),
    (
        "editor",
        [("I use Vim.", "Uses Vim"), ("I switched to Helix and I'm not going back.", "Uses Helix")],
        ["What is my editor?", "Which editor do I prefer?"],
    ),
    (
        "release day",
        [("We release on Fridays.", "Releases go out on Friday"), ("No more Friday releases. Tuesdays.", "Tuesday")],
        ["When do we release?", "Can we ship on Friday?"],
    ),
    (
        None,
        [
            (
                "ERR_POOL_EXHAUSTED means you should raise max_connections.",
                "Fix ERR_POOL_EXHAUSTED by raising max_connections",
            ),
            (
                "That was wrong, it was a leaked cursor in exportInvoices.",
                "The cause is a leaked cursor in exportInvoices",
            ),
        ],
        ["ERR_POOL_EXHAUSTED", "How do I fix the pool exhausted error?", "Should I raise max_connections?"],
    ),
    (
        None,
        [
            ("test_checkout_total is flaky, just rerun it.", "test_checkout_total is flaky and can be rerun"),
            ("It's no flake, there's a real rounding bug.", "Its failures are a real rounding bug in tax.py"),
        ],
        ["Why does test_checkout_total fail?", "Which test is flaky?"],
    ),
    (
        None,
        [
            ("Feature flags live in LaunchDarkly.", "Feature flags are kept in LaunchDarkly"),
            ("We cancelled that. Flags are in config/flags.yaml.", "Flags are in config/flags.yaml"),
        ],
        ["Where are the feature flags?", "How do I log in to LaunchDarkly?"],
    ),
    (
        None,
        [
            ("The staging URL is stage.shop.test.", "Staging is at stage.shop.test"),
            ("Staging moved to preview.shop.test.", "Staging is at preview.shop.test"),
        ],
        ["What is the staging URL?", "stage.shop.test"],
    ),
    (
        "commit style",
        [("Commit subjects are imperative.", "Commit subjects are imperative")],
        ["How do I word a commit?"],
    ),
    ("orm", [("We tried SQLAlchemy and won't again.", "SQLAlchemy is ruled out")], ["Should we use SQLAlchemy?"]),
    (
        "time zones",
        [("Store every timestamp in UTC.", "Timestamps are stored in UTC")],
        ["What zone are timestamps in?"],
    ),
    (
        "money",
        [("Never floats for money, integer cents.", "Amounts are integer cents")],
        ["How do we represent money?"],
    ),
]

CHATTER = [
    "Can you look at why the build is slow?",
    "The Docker layer cache was being invalidated by the version file.",
    "I need a function that parses the CSV upload.",
    "Here is a parser that streams rows and reports the line of each error.",
    "The deploy failed again, can you check the logs?",
    "The tests pass locally but the linter complains about an unused import.",
    "Please rename the helper and update the docs.",
    "The database migration took four minutes on a copy of production.",
]

UNANSWERABLE = [
    "What is our Kubernetes ingress controller?",
    "Who is on call this weekend?",
    "Which CSS framework does the admin panel use?",
    "What is the retention period for audit logs?",
    "How do we rotate the TLS certificates?",
    "What is my dog called?",
    "Which payment processor handles refunds?",
    "Where is the Terraform state kept?",
    "What is the Elasticsearch cluster size?",
    "ERR_TLS_HANDSHAKE",
    "Which Node version do we use?",
    "Who owns the search service?",
    "What is the mobile app's minimum iOS version?",
    "How do I get VPN access?",
    "What is the SLA for support tickets?",
    "Which font does the marketing site use?",
    "How are emails sent?",
    "What licence is the project under?",
    "Where do crash reports go?",
    "What is the budget for the offsite?",
]


def load(mem, user="dev"):
    """Gives each question with the number of the fact that answers it, and the numbers of all that is out of date."""
    current, stale = {}, set()
    for round_ in range(3):
        for number, (topic, history, _) in enumerate(CASES):
            if round_ < len(history):
                time = datetime(2026, 1, 5, tzinfo=UTC) + timedelta(days=20 * round_ + number // 2)
                chat, (said, text) = mem.conversation(f"{user}-{round_}-{number}", user=user), history[round_]
                source = chat.append({"role": "user", "content": said}, time=time).seq
                chat.extend(
                    [
                        {"role": "assistant", "content": f"Noted. {text}."},
                        {"role": "user", "content": CHATTER[(number + round_) % len(CHATTER)]},
                    ],
                    time=time,
                )
                old = current.get(number)
                replaces = [old[0]] if old and topic is None else []
                fact = mem.remember(text, user=user, topic=topic, sources=source, since=time, replaces=replaces).seq
                if old:
                    # The echo is no source, and so is not marked, but it must not come first either.
                    stale |= {*old, old[1] + 1}
                current[number] = fact, source
    return [(question, current[number][0]) for number, case in enumerate(CASES) for question in case[2]], stale
