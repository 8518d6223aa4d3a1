use super::*;

fn secrets() -> Secrets {
    let mut env = Env::default();
    env.set("VENDOR_API_KEY", "sk-123456789");
    env.set("DATABASE_URL", "postgres://app:s3cr3t-pw@db/shop");
    env.set("POSTGRES_PASSWORD", "postgres");
    env.set("AUTHOR", "Somebody Else");
    Secrets::of(&env)
}

#[test]
fn secrets_are_hidden_and_ordinary_words_are_not() {
    let text = "sk-123456789 s3cr3t-pw postgres Somebody Else";
    let hidden = secrets().hide(text);
    assert_eq!(hidden, "[redacted:VENDOR_API_KEY] [redacted:DATABASE_URL] postgres Somebody Else");
    assert_eq!(secrets().reveal(&hidden), text);
}

#[test]
fn what_looks_like_a_secret_is_suspected_and_talk_about_secrets_is_not() {
    let made_up = "a1B2".repeat(6);
    for line in [
        format!("use ghp_{made_up}"),
        format!("DB_PASSWORD={made_up}"),
        format!("the api key is {made_up}"),
        format!("비밀번호는 {made_up}입니다"),
        format!("Authorization: Bearer {made_up}"),
        "postgres://app:hunter@db/shop".into(),
        "s3cr3t-pw".into(),
    ] {
        assert_eq!(suspect(&format!("fine\n{line}"), &secrets()).map(|(at, _)| at), Some(2), "{line}");
    }
    let talk = "The token is rotated daily.\nPassword: required\ntask-list-and-everything-else\n\
            postgres://app:[redacted:DATABASE_URL]@db\nsecret = $VAULT_KEY_2\nthe token is 2026-01-01";
    assert_eq!(suspect(talk, &secrets()), None);
}

#[test]
fn a_secret_is_hidden_wherever_the_stream_is_cut() {
    let text = "key sk-123456789, not sk-12\n";
    for size in 1..text.len() {
        let mut held = Vec::new();
        let clear: Vec<u8> =
            text.as_bytes().chunks(size).flat_map(|chunk| secrets().hide_chunk(&mut held, chunk)).collect();
        assert_eq!(String::from_utf8(clear).unwrap(), "key [redacted:VENDOR_API_KEY], not sk-12\n");
    }
}

fn of_variable(name: &str, value: &str) -> Secrets {
    let mut env = Env::default();
    env.set(name, value);
    Secrets::of(&env)
}

#[track_caller]
fn assert_hides(secrets: &Secrets, secret: &str, source: &str) {
    let hidden = secrets.hide(&format!("<{secret}>"));
    let is_hidden = hidden.starts_with("<[redacted:") && hidden.ends_with("]>");
    assert!(is_hidden, "{secret} of {source} gave {hidden}");
}

#[test]
fn the_password_of_a_connection_string_is_hidden_whatever_the_variable_is_called() {
    for (value, secrets) in [
        ("postgres://app:p%40ss%2Fw0rd@db/shop", &["p%40ss%2Fw0rd", "p@ss/w0rd"][..]),
        ("redis://:only-a-pw@cache:6379/0", &["only-a-pw"]),
        ("mysql://me@corp:p@ss#w0rd@db/shop", &["p@ss#w0rd"]),
        ("amqp://app:with/slash1@mq", &["with/slash1"]),
        ("mongodb://app:hunter2@a:1,b:2/shop", &["hunter2"]),
        ("postgres://app:letmein@db", &["app:letmein"]),
        ("https://A1b2C3d4E5f6G7h8I9@git.example/x", &["A1b2C3d4E5f6G7h8I9"]),
        ("jdbc:postgresql://db/shop?user=app&password=qu%26ery-pw&ssl=true", &["qu%26ery-pw", "qu&ery-pw"]),
        ("jdbc:sqlserver://db;user=sa;password={br;ace}}d};x=1", &["br;ace}d"]),
        ("jdbc:oracle:thin:scott/tiger-pw@db:1521/x", &["tiger-pw"]),
        ("Server=db;User Id=sa;Password=two words&1;Encrypt=true", &["two words&1"]),
        ("Driver={x};Uid=sa;Pwd=letmein;", &["Pwd=letmein"]),
        ("AccountName=x;AccountKey=Zm9vYmFy+/QUJD==;Suffix=y", &["Zm9vYmFy+/QUJD=="]),
        ("host=db password=libpq-pw dbname=shop", &["libpq-pw"]),
        (r"host=db password = 'it\'s a pw' dbname=shop", &["it's a pw"]),
        ("app:go-dsn-pw@tcp(db:3306)/shop", &["go-dsn-pw"]),
        ("-Xmx1g -Dtrust.storePassword=java-pw-1 -ea", &["java-pw-1"]),
    ] {
        secrets.iter().for_each(|secret| assert_hides(&of_variable("STORE", value), secret, value));
    }
}

#[test]
fn a_setting_that_only_mentions_a_key_is_no_secret() {
    for (name, value) in [
        ("OAUTH_TOKEN_FIELD", "access_token"),
        ("TOKENIZER_NAME", "bert-base-uncased"),
        ("TOKENIZER", "meta-llama/Llama-3.1-8B"),
        ("AUTH_MODE", "password"),
        ("STORE", "host=db password=password"),
        ("AUTH_URL", "https://login.example.com/oauth2/token"),
        ("REGISTRY", "http://localhost:4873/@scope/name"),
        ("REMOTE", "ssh://git@example.com:22/shop"),
        ("LS_COLORS", "*.key=01;35:*.pem=00"),
        ("DB_PASSWORD", "${VAULT_PASSWORD}"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "./keys/account.json"),
    ] {
        assert_eq!(of_variable(name, value).hide(value), value);
    }
    for (name, value) in [
        ("GITHUB_TOKEN_CI", "q7zx41m9k2"),
        ("DB_PASSWORD_PROD", "correct-horse"),
        ("API_KEY_2", "my-own-key"),
    ] {
        assert_hides(&of_variable(name, value), value, name);
    }
    assert_eq!(
        of_variable("DB_PASS", "letmein").hide("letmein DB_PASS=letmein"),
        "letmein [redacted:DB_PASS]"
    );
}

#[test]
fn synced_files_are_read_as_people_write_them() {
    let dotenv = "\u{feff}# old: \r\n# API_KEY=commented-0ut\r\nexport A_TOKEN=exported-1 # why\r\nnot a setting\r\n\
        B_SECRET = 'single # quoted'\r\nC_SECRET=\"say \\\"hi\\\" 1\" # why\r\nD_PASSWORD=has#hash$1\r\n\
        E_KEY=\"-----BEGIN\r\nfirst0line0of0key\r\nsecond0line0of0key\r\n-----END\"\r\nF_SECRET=\"one-line-one\\nand-line-two\"\r\n\
        STRIPE=A1b2C3d4E5f6G7h8I9\r\nSTORE=redis://:dotenv-pw@cache\r\nHOST=shop.example.com\r\n";
    let in_dotenv = [
        "commented-0ut",
        "exported-1",
        "single # quoted",
        "say \"hi\" 1",
        "has#hash$1",
        "second0line0of0key",
        "and-line-two",
        "A1b2C3d4E5f6G7h8I9",
        "dotenv-pw",
    ];
    let yaml = "db: {password: flow-pw-1, host: shop.example.com}\napiKey: >-\n  folded-k3y\n---\n\
        env:\n- name: A_TOKEN\n  value: named-t0ken\n- B_SECRET=listed-pw\n";
    let key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow0line+of/key\n-----END RSA PRIVATE KEY-----\n";
    for (file, content, secrets) in [
        (".env.local", dotenv, &in_dotenv[..]),
        (
            "a.json",
            r#"{"db": [{"clientSecret": "json\u002dpw"}], /* c */ "host": "shop.example.com",}"#,
            &["json-pw"],
        ),
        ("a.yml", yaml, &["flow-pw-1", "folded-k3y", "named-t0ken", "listed-pw"]),
        ("erb.yml", "<% if x %>: [\n  password: broken-yaml\n", &["broken-yaml"]),
        ("a.toml", "db = { password = '''toml-pw-1''', host = 'shop.example.com' }", &["toml-pw-1"]),
        ("credentials", "[default]\naws_secret_access_key = ini/k3y+x ; why\n", &["ini/k3y+x"]),
        (".npmrc", "//shop.example.com/:_authToken=npm-t0ken\n", &["npm-t0ken"]),
        (".netrc", "machine shop.example.com login me password netrc-pw\n", &["netrc-pw"]),
        (".pgpass", "shop.example.com:5432:*:me:pg\\:pass-pw\n", &["pg:pass-pw"]),
        (".git-credentials", "https://me:stored-pw@shop.example.com\n", &["stored-pw"]),
        ("settings.xml", "<server><password>maven-pw</password></server>", &["maven-pw"]),
        ("id_rsa", key, &["MIIEow0line+of/key"]),
        ("master.key", "0123456789abcdef==\n", &["0123456789abcdef=="]),
        (
            ".env",
            "DB_PW=hunter-2\nSALT=Zz81-pepper!\nHEROKU=3f2a9c1e-aaaa-4bbb\n",
            &["hunter-2", "Zz81-pepper!", "3f2a9c1e-aaaa-4bbb"],
        ),
        (".env", "SLACK=https://hooks.example/T0/A1b2C3d4E5f6G7h8I9\n", &["A1b2C3d4E5f6G7h8I9"]),
        (
            "secrets.sh",
            "A=1 B_TOKEN=second-w0rd C=2\nexport D_TOKEN=ended-t0ken;\n",
            &["second-w0rd", "ended-t0ken"],
        ),
        ("wp-config.php", "<?php\ndefine('DB_PASSWORD', 'php-pw-1');\n", &["php-pw-1"]),
        (
            "settings.py",
            "DB = {'USER': 'a', 'PASSWORD': 'dict-pw-1'}\nSECRET = shop.example.com\n",
            &["dict-pw-1"],
        ),
        ("db_password.txt", "just-the-pw\n", &["just-the-pw"]),
    ] {
        let checkout = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(checkout.path().join("local/deep")).unwrap();
        std::fs::write(checkout.path().join("local/deep").join(file), content).unwrap();
        let mut found = Secrets::default();
        assert!(found.add_synced(checkout.path(), &["local".into(), "absent".into()]), "{file}");
        secrets.iter().for_each(|secret| assert_hides(&found, secret, file));
        assert_eq!(found.hide("shop.example.com"), "shop.example.com", "{file}");
        assert!(!found.add_synced(checkout.path(), &["local".into()]));
    }
}

#[test]
fn a_secret_that_begins_with_another_is_hidden_whole_wherever_the_stream_is_cut() {
    let mut env = Env::default();
    env.set("A_KEY", "q7zx41m9");
    env.set("B_KEY", "q7zx41m9-and-\"more\"-é");
    let (secrets, text) = (Secrets::of(&env), r#"q7zx41m9 q7zx41m9-and-\"more\"-\u00e9 q7zx41m9"#);
    for size in 1..text.len() {
        let mut held = Vec::new();
        let mut clear: Vec<u8> =
            text.as_bytes().chunks(size).flat_map(|chunk| secrets.hide_chunk(&mut held, chunk)).collect();
        clear.extend(secrets.hide_bytes(held));
        assert_eq!(String::from_utf8(clear).unwrap(), "[redacted:A_KEY] [redacted:B_KEY] [redacted:A_KEY]");
    }
}

#[test]
fn an_encoded_secret_is_hidden_and_comes_back_as_it_was_written() {
    let secrets = of_variable("DB_PASSWORD", "p@ss/w0rd-of-the-shop");
    let logins =
        ["a", "ab", "abc"].map(|user| BASE64_STANDARD.encode(format!("{user}:p@ss/w0rd-of-the-shop")));
    for text in logins.iter().map(String::as_str).chain(["p%40ss%2Fw0rd-of-the-shop"]) {
        let hidden = secrets.hide(text);
        assert!(hidden.contains("[redacted:DB_PASSWORD:"), "{hidden}");
        assert_eq!(secrets.reveal(&hidden), text);
    }
}

#[test]
fn code_gets_ordinary_words_back_and_no_credential() {
    for (name, value, is_restored) in [
        ("CACHE_KEY", "user_sessions", true),
        ("PAD_TOKEN", "end_of_text", true),
        ("CACHE_KEY", "q7zx41m9k2", false),
        ("API_KEY", "my-own-key", false),
        ("DB_PASSWORD", "user_sessions", false),
    ] {
        let secrets = of_variable(name, value);
        let mut code = secrets.hide(value);
        assert_ne!(code, value);
        secrets.restore_words(&mut code).unwrap();
        assert_eq!(code == value, is_restored, "{name}={value}");
    }
}

#[test]
fn a_password_that_is_typed_into_a_command_is_hidden_and_code_is_not() {
    let hide = |command: &str| {
        let mut secrets = Secrets::default();
        secrets.add_typed("CHECK", command, Approval::NotNeeded);
        assert_eq!(secrets.reveal(&secrets.hide(command)), command);
        secrets.hide(command)
    };
    for command in [
        "DB=postgres://app:hunter22@db/shop make test",
        "sh -c './migrate redis://:hunter22@cache'",
        "psql 'host=db password=hunter22' -c 'select 1'",
        "PGPASSWORD=hunter22 psql",
        "export NEO4J_PASSWORD=hunter22; make test",
        "TF_VAR_db_password=hunter22 terraform plan",
        "make test user=app1 password='hunter22' REV=$(git describe)",
        "docker run -e spring.datasource.password=hunter22 shop",
        "ansible-playbook -e 'env=prod db_password=hunter22' site.yml",
        "curl -d 'password=hunter22&next=page2' localhost",
        "openssl pkcs12 -passin pass:hunter22 -in client2024.p12",
        "go test -ldflags '-X main.dbPassword=hunter22' ./...",
        "docker login -u app --password-stdin <<< hunter22",
        "sh -c 'db_password=hunter22 make REV=$(git describe)'",
        "dotnet test /p:Password=hunter22",
        "echo hunter22 | docker login -u app --password-stdin",
        "printf '%s' 'hunter22' | gh auth login --with-token",
        "sqlplus -S scott/hunter22@localhost/XE",
        "smbclient //files/share -U 'app%hunter22'",
        "mysql --password=hunter22 shop",
        "./migrate --password hunter22",
        "mkdir -p build/out1 && /usr/bin/mysql -uroot -phunter22; ls -pretty1",
        "docker exec db sh -c \"mysqldump \\\n  -p'hunter22' shop\" | gzip",
        "curl -u app:hunter22 localhost",
        "curl -fsSu'app:hunter22' --user-agent probe:v1.2.3 localhost",
        "test -n \"$(curl localhost/mysql --user app:hunter22)\"",
        "sshpass -p hunter22 scp -p build/app.tar db:",
        "redis-cli -a hunter22 ping",
        "docker login -u app -p hunter22",
        "pytest -k password --password hunter22",
        "go test ./... -token hunter22",
        "./probe --token=hunter22 --max-tokens 100",
        "./probe --api-key 'hunter22' --token-file run/token",
        "make test ARGS='--client-secret hunter22'",
        "mvn verify -Ddb.password=hunter22",
        "sh -c 'API_TOKEN=hunter22 make test'",
        "curl -H 'Authorization: Bearer hunter22' -H 'Accept: application/vnd.api+json' localhost",
        "curl -sHx-api-key:hunter22 localhost",
        "wget --header=\"PRIVATE-TOKEN: hunter22\" localhost",
        r#"sh -c "curl -H \"Authorization: Basic hunter22\" localhost""#,
        "git -c http.extraHeader='Authorization: Bearer hunter22' fetch",
        "http localhost X-Auth-Token:hunter22",
        "http POST localhost user=app1 password=hunter22",
        "curl -d 'user[password]=hunter22' localhost",
        r#"./probe --data '{"password" : "hunter22"}'"#,
        "curl -d @- localhost <<END\n{\n  \"token\": \"hunter22\"\n}\nEND",
        "helm install shop --set db.user=app1,db.password=hunter22,replicas=2",
        "terraform plan -var 'db_password=hunter22'",
        "npm --//registry.example/:_authToken=hunter22 ci",
        "curl -d 'user=app1&password=hunter22&next=page2' localhost",
        r#"curl --json '{"user": "app1", "apiKey": "hunter22"}' localhost"#,
        r#"wget --post-data="{\"password\":\"hunter22\"}" localhost"#,
    ] {
        assert_eq!(hide(command), command.replace("hunter22", "[redacted:CHECK]"));
    }
    assert_eq!(hide(r#"mysql -p"hun\"ter22" shop"#), r#"mysql -p"[redacted:CHECK]" shop"#);
    for (command, secret) in [
        ("curl -u app:letmein letmein", "app:letmein"),
        ("./probe --token my-own-key my-own-key", "--token my-own-key"),
        ("./probe --db-password correct-horse", "correct-horse"),
        ("PGPASSWORD=mysecret psql mysecret", "PGPASSWORD=mysecret"),
        ("mvn verify -Ddb.password=Blue/Fox42", "Blue/Fox42"),
        ("curl -d 'user=app1&password=Tr0ub4,dor33' localhost", "Tr0ub4,dor33"),
        ("DB_PASSWORD=48213 make test MAX_TOKEN=48213 USE_PASSWORD=1", "DB_PASSWORD=48213"),
        ("mysql -ppassword1 shop_test", "password1"),
        ("curl -H 'Authorization: Bearer letmein' letmein", "Authorization: Bearer letmein"),
        ("curl -H 'Cookie: sid=hunter22; dark' localhost", "sid=hunter22"),
        ("./probe --key Zq8x10Lm4Rt7Vw2Kp9", "Zq8x10Lm4Rt7Vw2Kp9"),
        ("./probe --password 'Yk9&mP(2v;Q7z'", "Yk9&mP(2v;Q7z"),
        (r#"curl -d '{"password":"@dm1n&Pw77"}' localhost"#, "@dm1n&Pw77"),
        ("curl -b 'session=hunter22' localhost", "session=hunter22"),
        ("./probe sk-a1B2a1B2a1B2a1B2", "sk-a1B2a1B2a1B2a1B2"),
    ] {
        assert_eq!(hide(command), command.replace(secret, "[redacted:CHECK]"));
    }
    for command in [
        "mkdir -p build/out1; ssh -p22022 db; git push -u origin main:topic-1",
        "cargo test mysql -pstore-core; pytest -k login -p no:cacheprovider",
        "docker run --name mysql -p3306:3306 -u 1000:1000 curlimages/curl",
        "mysql -p shop_test -P33060; mysql -p$MYSQL8_PW; mysql -p[redacted:DB_PASSWORD]",
        "curl -u \"$USER:$TOKEN\" localhost; curl -u app-user1 localhost",
        "printf '%s' \"$pw1\" | docker login --password-stdin; sqlplus scott/$pw2@db",
        "gh auth login --with-token <<<\"$token1\"",
        "go test ./store/mysql -parallel=4",
        "grep -e --password docs/cli.md",
        "docker login --password-stdin registry1.example; gh auth login --with-token <token.txt",
        "./probe --token-file build2024/token --max-tokens 10000000 --sort-key created_at",
        "./probe --private-key certs/client2024.pem --use-token=false; PASS=0",
        "./probe --password \"$VAR\" --token=$api_token --api-key `vault-read` --secret [redacted:A]",
        "curl -H \"Authorization: Bearer $token\" -H 'X-Api-Key: '\"$KEY\" -H \"Cookie: sid=$SID\" localhost",
        "curl -d \"user=app1&password=$PW\" -F key=@certs/key.pem -d @login2024.json localhost",
        "./probe --key secp256k1 --key 'items[0].id' --sort-key=createdAtUtcDesc --auth OAuth2ClientCredentials",
        "mvn -Dpartition.key=customerAccountIdHash --cache-key=python3.11-ubuntu2204 --cache-key build-20240115",
        "docker build --secret id=npmrc,src=.npmrc .",
        r#"curl -b cookies2024.txt -d '{"key": "secp256k1", "token": "'$token'"}' localhost"#,
        "python -c 'login(name, password=user.hash1)'; helm lint --set image.tag=v1.2.3,auth.enabled=true",
        "psql --no-password shop_test; mysql -ppassword shop_test",
        "pytest -k password tests/test_login.py; npm run token:refresh; echo 'PASS: finished!'",
        "python -c 'login(password=user.hash1)'; python -c 'password=read1()'",
        r#"make test key=user_sessions token=$(vault-read) password="$pw1"; jq '.token="abcdef12"'"#,
        "psql postgres://app:$PASSWORD@db",
        "psql postgres://app:[redacted:DATABASE_URL]@db",
        "echo x://a:b;reboot;@c",
    ] {
        assert_eq!(hide(command), command);
    }
}

#[test]
fn a_constant_that_is_named_like_a_key_stays_as_it_is_once_the_checkout_has_it() {
    for (name, value, stays) in [
        ("EOS_TOKEN", "<|endoftext|>", true),
        ("HEADERS", "include/*.h", true),
        ("EOF_TOKEN", "0xFFFFFFFF", true),
        ("API_TOKEN", "q7zx41m9k2", false),
        ("SECRET_KEY", "k3#xw@9z!mq+7_pd2^vr*4", false),
        ("DB_PASSWORD", "<|endoftext|>", false),
    ] {
        let mut typed = Secrets::default();
        typed.add_typed("CHECK", &format!("{name}='{value}' cc -D{name}='{value}'"), Approval::NotNeeded);
        for mut secrets in [of_variable(name, value), typed] {
            secrets.clear_found(Certainty::Likely, |_| value.into());
            assert_eq!(secrets.hide(value) == value, stays, "{name}={value}");
        }
    }
}

#[test]
fn no_placeholder_conceals_a_command_from_whoever_approves_it() {
    for command in ["eval --password 'x1;./script2'", "sh -c 'echo x://a:b;reboot;@c'"] {
        let mut secrets = Secrets::default();
        secrets.add_typed("SETUP", command, Approval::Needed);
        assert_eq!(secrets.hide(command), command);
    }
}
