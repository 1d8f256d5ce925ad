<?php
/* Waits for a line, and then runs one of these with the address of a server that the test has. */

function sqlite()
{
    $db = new PDO('sqlite::memory:');
    $db->exec('create table t (a)');
    $db->beginTransaction();
    $insert = $db->prepare('insert into t values (?)');
    for ($i = 0; $i < 5; $i++) {
        $insert->execute([$i]);
        $db->query("select a from t where a = $i");
    }
    $db->commit();
    try {
        $db->query('select nothing');
    } catch (PDOException $expected) {
    }
}

function mariadb($socket)
{
    $db = new mysqli('localhost', 'root', '', 'site', 0, $socket);
    $db->query('select 1 as method');
    $db->real_query('do 2');
    $db->execute_query('select ? as at_once', [1]);
    mysqli_query($db, "select 'x' as plain");
    $statements = [$db->prepare('select 1 as a'), mysqli_prepare($db, 'select 1 as b')];
    $statements[] = new mysqli_stmt($db, 'select 1 as c');
    ($statements[] = $db->stmt_init())->prepare('select 1 as d');
    mysqli_stmt_prepare($statements[] = $db->stmt_init(), 'select 1 as e');
    foreach ($statements as $statement) {
        $statement->execute();
        $statement->get_result();
        mysqli_stmt_execute($statement);
        $statement->get_result();
    }
    $GLOBALS['early']->execute();
    (new PDO("mysql:unix_socket=$socket", 'root'))->prepare('select ? as pdo')->execute([1]);
}

function postgres($port)
{
    $db = pg_connect("host=127.0.0.1 port=$port user=nobody dbname=postgres");
    pg_query($db, 'select 1 as a');
    @pg_query('select 2 as a');
    pg_query_params($db, 'select $1::int as b', [1]);
    pg_prepare($db, 'first', 'select $1::int as c');
    @pg_prepare('', 'select $1::int as d');
    @pg_execute('first', [1]);
    pg_execute($db, 'first', [2]);
    pg_execute($db, '', [3]);
}

function http($port)
{
    $site = "http://127.0.0.1:$port";
    $first = curl_init("$site/init/1?token=a");
    $second = curl_init();
    curl_setopt_array($first, [CURLOPT_RETURNTRANSFER => true]);
    curl_setopt_array($second, [CURLOPT_RETURNTRANSFER => true, CURLOPT_URL => "$site/array"]);
    curl_exec($first);
    curl_exec($second);
    curl_exec(curl_copy_handle($second));
    curl_setopt($first, CURLOPT_URL, "$site/slow");
    curl_exec($first);
    file_get_contents("http://me:secret@127.0.0.1:$port/stream/7");
    fopen("$site/stream/8", 'r');
    fsockopen('127.0.0.1', $port);
    stream_socket_client("tcp://127.0.0.1:$port");
    file_get_contents(__FILE__);
    fopen('php://memory', 'r');
}

if ($argv[1] === 'mariadb') {
    $link = new mysqli('localhost', 'root', '', 'site', 0, $argv[2]);
    $early = $link->prepare('do 1');
}
echo "ready\n";
fgets(STDIN);
$argv[1]($argv[2] ?? null);
