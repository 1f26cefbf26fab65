"""Model-written code, of the kinds that masking was found to change in installed packages."""

import pytest

from tests.storage.masking.code_wrappers import WRAPPERS
from tests.storage.masking.test_masker import mask
from tests.storage.masking.test_properties import streamed

CODE = [
    "client_secret: env.OAUTH2_CLIENT_SECRET,", "client_secret: process.env.OAUTH2_CLIENT_SECRET,",
    "password: str = Field(min_length=8)", "password = Column(String(128))", "password: OAuthFlow | None",
    "password: Mapped[str] = mapped_column(String(255))", "password = models.CharField(max_length=128)",
    "password: constr(min_length=8, max_length=64)", "password: z.string().min(8).max(128),", "passwd: HTTPPasswordMgr",
    "password: Joi.string().pattern(new RegExp('^[a-z]{3,30}$')),", "password = SHA256.new(password).digest()",
    "class Login(Base):\n    user: Name\n    password: Hidden", "interface Login {\n  password: Opaque\n}",
    "def log_in(\n    user: Name,\n    password: Opaque\n):", "api_key: _AzureApiKeyT | None,", "self.PASSWORD = stop",
    "self._trusted_s3_credentials = trusted_s3_credentials", "private_key = import_x25519_private_key(raw)",
    "from .auth import GCPIAPAuth as GCPIAPAuthOAuth2Credential", "if token == TOKEN_LINESTATEMENT_BEGIN:",
    "if not password:\n    return\nif not options.api_key:\n    raise Missing", "if password != password2:",
    "const UNEXPECTED_TOKEN = /^Unexpected token/i", "const PASSWORD_RE = /^(?=.*[0-9]).{8,}$/", "AUTH_PSK = 0x03",
    "createToken('NUMERICIDENTIFIER', '0')", "const password = v1Higher ? a : b", "password = password1",
    "create_user(name=name, password=password1)", "User(password=hashed, name=name)", "password: userInput",
    "password: req.body.password1,", "password: await bcrypt.hash(plain, 10),", "password = data['password1']",
    'password = request.form.get("password2", "")', 'url = "user="+user+"&password="+pw+"&x=1"', "GIT_ASKPASS: 'echo',",
    "type={hidden ? 'password' : 'email'}", 'password: "SecretStr"', 'password: "Optional[SecretStr]" = None',
    "A library is identified by 'name'.", 'private_key = "certs/server_1.pem"', "password = base64.b64decode(blob)",
    "secret_key = secrets.token_hex(32)", "token = uuid.uuid4().hex", "password: `${user}:${pw}`,",
    "PASSWORD = ARGS[2]",
    "password := r.FormValue(\"password\")", "Password string `json:\"password\"`", "pub password: Option<Vec<u8>>,",
    "String password = args[1];", "$password = $_POST['password'];", "password = var.db_password",
    "password: !Ref DbPw",
    "password VARCHAR(255) NOT NULL,", "WHERE password = :password AND token = $2", "password: ${{ secrets.DB_PW }}",
    "password: Annotated[str, Len(8, 64)]", "password: t.Optional[str] = None", "password?: Nullable<string>;",
    "password = sys.argv[1]", "password: [Validators.required, Validators.minLength(8)],", "password: {type: String},",
    "auth = HTTPBasicAuth(user, password)", "api_key=settings.S3_API_KEY,", "password = pbkdf2_sha256.hash(raw)",
    "password: e.target.value,", "onChange={e => setPassword(e.target.value)}", "password = f'{user}-{n}'",
    "print('Password:', pw, 'User:', user)", "password: i18n.t('login.password'),", "secret = b64decode(raw)",
    "headers = {'Authorization': 'Bearer ' + token, 'Accept': 'text/html'}", 'Authorization: f"Bearer {self.api_key}"',
    "fields = ['password', 'password1', 'password2']", "password = PasswordField('Password', [DataRequired()])",
    "password: Password", "password: Str128 = ''", "password = lambda: None", "password=None if x else y",
    "password: Password8 = None", "password: bytes32", "private_key: Secp256k1Keypair", "password: password1,",
    "password: DB2_PASSWORD,", "clientSecret: AUTH0_CLIENT_SECRET", "connect(api_key=e2b_api_key)", "password: char*",
    '$password = $row2["pw"];', "password = @password", "password = :pw1", "password: Readonly<Foo2>", "password=*args",
    "password: async()=>{", "{password:e,user:t2}", "{password:t.password,token:n1}", "password:function(e){return 1}",
    "password=e.password||t.pw,n=1", "password:!0,a:1", "password: String!", "password: Plaintext",
    "const ask = 'npm password: '\nconst other = 'user: '", 'emit("password:forgot")', "password: GREY_LIGHT",
    "NAMES = ('gss_name', 'gss_oid', 'gss_key', 'gss_krb5_rfc1964_keydata')", "password = 1.0/3.0",
    "function f(t){if(!t)return;const a={name:e,password:h};t&&(a.x=t),c?.length>0&&(a.token=c,n=1)}",
    "password:`a:${b}`",
    'ZIP_CODES = {"PW": (96940, 96941)}', 'debug("pw:server:runCommand")', '_token = "[a-zA-Z0-9!#$%&]+"',
    'RESET_PASSWORD = "resetPassword"', "password = Poly1305.new(key=self.key)",
    "case 'password': return 'lock'", '{"password": "Passwort", "confirmPassword": "Confirm password"}',
]  # fmt: skip

# § stands for a password that could be a name.
LITERALS = [
    "password: §", "db:\n  user: bo\n  password: §\n", "PASSWORD=§ && ./run", "PASSWORD = §",
    "set the env var PASSWORD=§",
    "terraform apply -var password=§", 'def connect(dsn="host=db password=§"):', "const password = '§'",
    "```python\nclass A:\n    a: int\n```\n```yaml\npassword: §\n```", "import os\nos.system('PGPASSWORD=§ psql')",
    "cn=admin,dc=shop,dc=test,ou=it password=§", "{user:bo,host:db,port:1,password:§}",
    "class Settings:\n    password: str = '§'", "create user bo identified by '§';",
]  # fmt: skip


@pytest.mark.parametrize("carrier", WRAPPERS)
def test_code_without_a_literal_secret_is_left_alone(carrier):
    texts = [WRAPPERS[carrier](code + "\n") for code in CODE]
    assert [mask(text)[0] for text in texts if mask(text)[1]] == []


def test_code_comes_through_a_stream_unchanged():
    assert [streamed(code) for code in CODE if streamed(code) != code] == []


@pytest.mark.parametrize("carrier", WRAPPERS)
@pytest.mark.parametrize("password", ["kettle", "Kettle", "BlueHeron42"])
def test_a_literal_is_masked_in_and_near_code(carrier, password):
    texts = [WRAPPERS[carrier](form.replace("§", password)) for form in LITERALS]
    assert [text for text in texts if password in mask(text)[0]] == []
