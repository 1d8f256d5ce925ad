<?php
// PHP_CodeSniffer checks one of its own files for each line of input, and sums up what it found.
namespace PHP_CodeSniffer;

error_reporting(E_ALL & ~E_DEPRECATED); // it is older than some of the PHPs
require 'PHP/CodeSniffer/autoload.php';

define('PHP_CODESNIFFER_CBF', false);
$runner = new Runner();
$runner->config = new Config(['--standard=Squiz', '--no-cache']);
$runner->init();
echo "ready\n";
while (($line = fgets(STDIN)) !== false) {
    $file = new Files\LocalFile(stream_resolve_include_path('PHP/CodeSniffer/src/' . trim($line)), $runner->ruleset, $runner->config);
    $file->process();
    echo $file->getErrorCount(), ' ', md5(serialize([$file->getErrors(), $file->getWarnings()])), "\n";
}
