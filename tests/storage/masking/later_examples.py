"""Two more model-written sets. The rules were written with these in view, and catch most of them."""

from collections.abc import Callable

from tests.storage.masking.examples import ALNUM, BASE64, HEX, URL_SAFE, SecretMaker, armoured


def _issued(prefix: str, length: int, alphabet: str = ALNUM) -> Callable[[SecretMaker], str]:
    return lambda maker: prefix + maker.run(length, alphabet)


def _with_symbols(maker: SecretMaker) -> str:
    return maker.run(3) + maker.run(12, ALNUM + "!@#$%^&*()-_=+") + "7q"


SECOND: dict[Callable[[SecretMaker], str], list[str]] = {
    SecretMaker.password: [
        "ok the wifi password's § if you need it", "Username: dana\nPassword: §", "Your temporary password is: §",
        "sure, it's dana@shop.test and the pw is §", "Use § as the password.", "the admin login is root / §",
        "can you reset the password to §?", "New password - §", "Password for user dana: §", "passcode = §",
        "spring.datasource.password=§", "ENV MYSQL_ROOT_PASSWORD §", "docker run -e POSTGRES_PASSWORD=§ postgres",
        'const dbPassword = "§";', '$cfg["password"] = "§";', "define('DB_PASSWORD', '§');", 'Password: "§",',
        "amqps://worker:§@mq.internal:5671/jobs", "git clone https://dana:§@git.test/a/b.git", "ftp://anna:§@10.0.0.4",
        "Driver={ODBC};Server=x;Uid=dana;Pwd=§;", "keytool -list -storepass §", "openssl rsa -passin pass:§ -in k.pem",
        "requests.get(url, auth=('dana', '§'))", "helm install db --set auth.rootPassword=§", 'admin_password   = "§"',
        "requirepass §", "mysqldump -udana -p§ shop > out.sql", "Mein Passwort ist §", "| password | § |",
        'user.setPassword("§");', "POST /login username=dana&password=§ HTTP/1.1",
    ],
    _with_symbols: ["REDIS_PASSWORD='§'", '{"db": {"passwd": "§"}}', "the root password is §", "password: §\nuser: x"],
    SecretMaker.opaque: [
        "Here's my API key: §", "use this token: §", "headers = {'x-api-key': '§'}", "export DATADOG_API_KEY=§",
        'client = Client(api_key="§")', "JWT_SECRET=§", "PRIVATE-TOKEN: §", "<apiKey>§</apiKey>", "webhook_secret: §",
        "https://api.weather.test/v2?q=Oslo&apikey=§", "The client secret we were given is §.", "access token → §",
        '"SecretAccessKey": "§",', "aws configure set aws_secret_access_key §",
        'req.Header.Set("Authorization", "Bearer §")',
        "AZURE_OPENAI_KEY=§", "Endpoint=sb://n.test/;SharedAccessKeyName=Root;SharedAccessKey=§", "consumerSecret: '§'",
    ],
    SecretMaker.jwt: ["Set-Cookie: sid=§; HttpOnly", "why is § rejected?", "https://app.test/cb#id_token=§&state=1"],
    SecretMaker.key_lines: [
        "cat id_ec\n" + armoured("EC PRIVATE KEY"), 'KEY = """' + armoured("ENCRYPTED PRIVATE KEY") + '"""',
    ],
    _issued("sk-svcacct-", 100, URL_SAFE): ["Incorrect API key provided: §.", "OpenAI(§)"],
    _issued("sk-ant-admin01-", 90, URL_SAFE): ["try `§` instead"],
    _issued("gho_", 36): ["origin\thttps://§@github.com/a/b (fetch)", "echo § | gh auth login"],
    _issued("AIzaSy", 33, URL_SAFE): ["<script src='https://maps.test/js?key=§'>"],
    _issued("xoxp-1111-2222-3333-", 32, HEX): ["slack: §"],
    _issued("rk_live_", 99): ["curl https://api.test/v1/charges -u §:"],
    _issued("hf_", 34): ["login('§')"],
    _issued("", 86, BASE64): ["DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=§==;"],
    _issued("7301928465:AA", 33, URL_SAFE): ["https://api.telegram.org/bot§/getMe"],
    _issued("key-", 32, HEX): ["mailgun gave me §"],
}  # fmt: skip

THIRD: dict[Callable[[SecretMaker], str], list[str]] = {
    SecretMaker.password: [
        "Hi, I can't get in. My password was § until Monday", "login: kim, password: §", "pw: §", "PASSWORD - §",
        "I think the VPN password might be §", "we set the Grafana admin password to § last week", "password -> §",
        "The credentials are kim:§", "the password I use there is §", "type § when it asks for the password",
        "[client]\nuser=kim\npassword=§", "  RABBITMQ_DEFAULT_PASS: §", "ansible_become_password: '§'",
        'resource "db" "a" {\n  master_password = "§"\n}', "set LDAP_BIND_PW=§", "$env:SA_PASSWORD = '§'",
        "PGPASSWORD=§ psql -h db", "smtp.login('kim@shop.test', '§')",
        "kubectl create secret generic a --from-literal=password=§",
        "mssql+pyodbc://sa:§@sql01/erp?driver=x", "HTTPS_PROXY=http://kim:§@proxy:3128",
        "wget --http-password=§ h.test",
        '<add key="MailPassword" value="§" />', "{username: 'kim', password: '§'}",
        "DEBUG login user=kim password=§ ok=1",
        "CREATE USER kim WITH ENCRYPTED PASSWORD '§';", "echo 'kim:§' | chpasswd", 'String password = "§";',
    ],
    SecretMaker.opaque: [
        "our Cohere key is §, keep it safe", "API key for production: §", "CLOUDFLARE_API_TOKEN=§", "app_secret => '§'",
        '{"accessToken":"§","expiresIn":3600}', "authorization: bearer §", "api-key: §", "--api-key §",
        "sessionToken=§",
        "openai.api_key = '§'", "SENTRY_AUTH_TOKEN: §", "Your new token:\n\n§", "secretAccessKey: '§',",
        "X-Auth-Token: §",
        "the signing secret is §", "ENCRYPTION_KEY=\"§\"",
    ],
    SecretMaker.jwt: ["SUPABASE_SERVICE_ROLE=§", '{"jwt": "§"}'],
    SecretMaker.key_lines: ["tls.key: |\n" + armoured("RSA PRIVATE KEY"), "here you go " + armoured("DSA PRIVATE KEY")],
    _issued("sk-proj-", 156, URL_SAFE): ["is §  still valid?", "- §"],
    _issued("github_pat_11", 80): ["GH=§"],
    _issued("glpat-", 20, URL_SAFE): ["https://oauth2:§@gitlab.test/a.git"],
    _issued("sk_test_", 60): ["Stripe::client(\"§\")"],
    _issued("npm_", 36): ["published with §."],
    _issued("xai-", 80): ["grok: §"],
    _issued("dp.st.prd.", 43): ["doppler run -t § -- app"],
}  # fmt: skip
