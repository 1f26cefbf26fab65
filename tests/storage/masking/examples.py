"""Model-written examples. The secrets are drawn at run time, so that none is in the repository."""

import base64
import json
import random
import string
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

ALNUM = string.ascii_letters + string.digits
HEX, URL_SAFE, BASE64, CAPITALS = "0123456789abcdef", ALNUM + "_-", ALNUM + "+/", string.ascii_uppercase + "234567"


class Case(NamedTuple):
    form: str
    value: Any
    secret: str


class SecretMaker(random.Random):
    def run(self, length: int, alphabet: str = ALNUM) -> str:
        return "".join(self.choices(alphabet, k=length))

    def password(self) -> str:
        word = self.choice(["hunter", "Winter", "tr0ub4dor", "Marmot", "blueHeron", "kettle"])
        number = str(self.randrange(2, 3000))
        return self.choice(
            [word + number, f"{word}{number}!", f"{word}#{number}x", f"{word}_{number}", self.run(14), self.run(20)]
        )

    def strong_password(self) -> str:
        return self.choice(["Winter", "Marmot", "blueHeron"]) + self.choice(["", "#", "@"]) + self.run(3, string.digits)

    def issued(self) -> str:
        return self.run(self.choice([32, 52]))

    def encoded_key(self) -> str:
        label = self.choice(["", "RSA ", "EC ", "OPENSSH "]) + "PRIVATE KEY"
        return base64.b64encode(armoured(label, self.key_lines()).encode()).decode()

    def opaque(self) -> str:
        return self.choice([self.run(32, HEX), self.run(24), self.run(40, BASE64), self.run(43, URL_SAFE)])

    def basic(self) -> str:
        return base64.b64encode(f"admin:{self.password()}".encode()).decode()

    def jwt(self) -> str:
        parts = (json.dumps(part).encode() for part in ({"alg": "HS256"}, {"sub": self.run(9)}))
        return ".".join([*(base64.urlsafe_b64encode(p).decode().rstrip("=") for p in parts), self.run(43, URL_SAFE)])

    def key_lines(self) -> str:
        return "\n".join([*(self.run(64, BASE64) for _ in range(4)), self.run(10, BASE64) + "=="])

    def provider_keys(self) -> list[str]:
        shapes = [
            ("sk-", 48, ALNUM), ("sk-proj-", 120, URL_SAFE), ("sk-ant-api03-", 95, URL_SAFE), ("sk-or-v1-", 64, HEX),
            ("AKIA", 16, CAPITALS), ("ASIA", 16, CAPITALS), ("ghp_", 36, ALNUM), ("ghs_", 36, ALNUM),
            ("github_pat_", 82, ALNUM), ("glpat-", 20, URL_SAFE), ("xoxb-1234567-7654321-", 24, ALNUM),
            ("sk_live_", 24, ALNUM), ("whsec_", 32, ALNUM), ("AIza", 35, URL_SAFE), ("ya29.", 90, URL_SAFE),
            ("hf_", 34, string.ascii_letters), ("npm_", 36, ALNUM), ("pypi-", 90, URL_SAFE), ("SK", 32, HEX),
            (f"SG.{self.run(22)}.", 43, URL_SAFE), ("gsk_", 52, ALNUM), ("dop_v1_", 64, HEX), ("shpat_", 32, HEX),
            ("dapi", 32, HEX), ("hvs.", 90, URL_SAFE), ("r8_", 37, ALNUM), ("secret_", 43, ALNUM), ("key-", 32, HEX),
            (f"pat{self.run(14)}.", 64, HEX), (f"re_{self.run(8)}_", 24, ALNUM), ("dp.st.prd.", 43, ALNUM),
        ]  # fmt: skip
        return [prefix + self.run(length, alphabet) for prefix, length, alphabet in shapes] + [self.jwt()]


def armoured(label: str, body: str = "§") -> str:
    return f"-----BEGIN {label}-----\n{body}\n-----END {label}-----"


# In each form, § stands for the secret.
AROUND_KEYS = [
    "§",
    "Here it is: §. Thanks",
    'x = "§"',
    "first\n§\nlast",
    "密钥是§谢谢",
    "(§)",
    "https://h.test/?a=§&b=1",
]
FORMS: dict[Callable[[SecretMaker], str], list[str]] = {
    SecretMaker.password: [
        "my password is §", "My password is §, please log in.", "The password for the staging database is §.",
        "I changed my password to § yesterday", "password: §", "**Password:** `§`", "log in with password § and go on",
        "DB_PASSWORD=§\nDB_HOST=db", "export PGPASSWORD='§'", "db:\n  password: §\n  port: 5432", 'password = "§"',
        '{"user": "bo", "password": "§"}', "connect(user='bo', passwd='§')", 'password: str = "§"', "SMTP_PASS=§",
        "'password' => '§',", "<password>§</password>", "tool --password § --verbose", "tool --password=§",
        "mysql -u root -P 3306 -p§ shop", "curl -s -u admin:§ https://h.test", "sshpass -p '§' ssh h", "pwd=§",
        "docker login -u bo -p § h.test", "CREATE USER bo IDENTIFIED BY '§';", "ALTER ROLE bo WITH PASSWORD '§';",
        "postgresql://bo:§@db.test:5432/shop", "redis://:§@cache:6379/0", "mongodb+srv://bo:§@c.test/?w=1",
        "Server=db;User Id=sa;Password=§;Encrypt=true", "host=db user=bo password=§ dbname=shop",
        "jdbc:mysql://db/shop?user=bo&password=§&ssl=true", "machine h.test login bo password §",
        "- name: DB_PASSWORD\n  value: §", 'os.environ["DB_PASSWORD"] = "§"', "the passphrase is \"§\"",
        "the pasword might be §", "Le mot de passe est §", "Kennwort: §",
        'psk="§"', "login is bo, pw §", "smtp.login('bo', '§')",
        'getConnection(url, "bo", "§")', 'new NetworkCredential("bo", "§")', "sqlcmd -S db -P §", "sqlplus bo/§",
        "ldapsearch -x -w §", "htpasswd -bc users bo §", 'password = SecretStr("§")', 'pwd = env.PWD_1 || "§"',
        'find(By.ID, "password").send_keys("§")',
    ],
    SecretMaker.strong_password: [
        "I forgot my password, I think it's §", "the login is bo / §", "creds: bo:§", "user/pass: bo / §",
        "mongosh -u bo -p § shop", "smbclient //h/s -U bo%§",
    ],
    SecretMaker.issued: [
        "I rotated the token, and the new one is §", "my PAT is §", '{"auth": "§"}', "client-key-data: §",
    ],
    SecretMaker.encoded_key: ["§", "data: §\nnext: 1"],
    SecretMaker.opaque: [
        "API_KEY=§", 'apiKey: "§"', "aws_secret_access_key = §", "client_secret=§&grant_type=x", "my api key is §",
        "Authorization: Bearer §", 'curl -H "Authorization: Token §" h', "X-Api-Key: §", "TWILIO_AUTH_TOKEN=§",
        "AccountName=a;AccountKey=§;EndpointSuffix=h", "Ocp-Apim-Subscription-Key: §", "the token is §",
        "MISTRAL_KEY=§",
        "https://h.test/v1?access_token=§", "SECRET_KEY = '§'", "tool --token §", "//r.test/:_authToken=§",
        "https://a.test/c?sv=2022&sig=§0aB1cD2eF", '{"refresh_token":"§"}', "Cookie: session=§",
        "Cookie: theme=dark; sid=§", 'jwtKey = []byte("§")', "https://h.test/?q=Oslo&appid=§0aB1cD2eF",
    ],
    SecretMaker.basic: ["Authorization: Basic §", '{"Proxy-Authorization": "Basic §"}'],
    SecretMaker.key_lines: [
        armoured("RSA PRIVATE KEY"), "key:\n" + armoured("OPENSSH PRIVATE KEY") + "\nThat is all.",
        armoured("PGP PRIVATE KEY BLOCK", "Version: 2\n\n§"), armoured("PRIVATE KEY").partition("\n-----END")[0],
    ],
}  # fmt: skip

HARMLESS = [
    "my password is expired", "My password is too short, and the token is invalid.", "Forgot your password? Reset it.",
    "The password must be 8-64 characters", "password: str", "password: Optional[str] = None", "password: string;",
    "def login(user: str, password: SecretStr) -> None:", "connect(password=password, token=token)", "password = pw",
    "API_KEY=<your-key>", "API_KEY=your-api-key-here", "password=${DB_PASSWORD}", "PASSWORD=$SECRET_1",
    "password: ****",
    'api_key = os.environ["OPENAI_API_KEY"]', "apiKey: process.env.API_KEY,", "token = get_token(user_1)",
    'password = input("Password: ") or input("Again: ")', "password: {{ vault_password }}", "password = args.password",
    "Authorization: Bearer $TOKEN", "Authorization: Bearer <token>", "postgresql://user:password@localhost/db",
    "postgresql://bo:${PW}@db/x", "http://localhost:3000/@scope/name", "ssh://git@h.test:22/x", "sk-" + "x" * 40,
    "commit 3f786850e387550fdab836ed7e6dc881de23001b", "token: 123e4567-e89b-12d3-a456-426614174000",
    "the key is 3f786850e387550fdab836ed7e6dc881de23001b", "The key is to practise. The secret is patience.",
    "max_tokens=4096", "next_page_token=Cg0KC2Zvb2JhcjEyMzQ1Ng", "idempotency_key=ns-order-1842-refund-v1",
    "task-management-system-for-large-teams", "sk-learn-compatible-estimator-api", "Your boarding pass: HAT136X",
    "PWD=/home/bo/src", "The password is case-sensitive.", "Password: required", "tests pass: 12/12",
    "mysql -u root -p shop",
    "It starts with " + armoured("PRIVATE KEY").partition("\n")[0] + " and goes on.", "password is SHA-256 hashed",
    "class RSAPrivateKey(metaclass=abc.ABCMeta):", "private_key: x25519.X25519PrivateKey", "pw = pw[:-1]",
    'ACCESS_TOKEN = "X-Own-Access-Token"', 'print(f"password={password!r}")', "user_pass = '%s:%s' % pair",
    "socks5://<user>:<password>@proxy-host", "the bearer of bad news", '{"password": "Too short"}',
    "password: dbPassword", "token = _IS_DOWNLOAD_CALL.set(True)",
    '{"password": {"type": "string"}}', '{"password": null, "token": ""}',
    "Refund re_3MtwBwLkdIwHu7ix28a3tqPa is done", "The token expired, and this is req_8fKq2LmZx91PwRt5Vb7Nc3Hd",
    "I reset the password. My booking? It's ZFA04Y12", "password help: it is Bo.Lee42@shop.com", "login: bo / admin",
    "docker run -u 1000 -p 127.0.0.1:8080:80 web", 'NAME_PAT = "__attr_factory_%s"', "auth=None",
    'getConnection(url, "hr_app2", secret)', "The password is cryptographically hashed", "Pat is Xk29fLq8Zm3Vb7Nc1Hd5",
    "the key changed, and it is 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
]  # fmt: skip


def cases(seed: int, forms: dict[Callable[[SecretMaker], str], list[str]] = FORMS) -> Iterator[Case]:
    maker = SecretMaker(seed)
    for make, listed in forms.items():
        for form in listed:
            secret = make(maker)
            yield Case(form, form.replace("§", secret), secret)
    if forms is FORMS:
        for key in maker.provider_keys():
            yield Case(key[:4], maker.choice(AROUND_KEYS).replace("§", key), key)


def shows(secret: str, value: Any) -> bool:
    """Whether eight characters in a row of the secret are left, or all of a shorter one."""
    text = value if isinstance(value, str) else json.dumps(value)
    return any(secret[start : start + 8] in text for start in range(max(1, len(secret) - 7)))
