<?php
const WP_INSTALLING = true;
$_SERVER['HTTP_HOST'] = '127.0.0.1';

function wp_mail()
{
}

require "$argv[1]/wp-load.php";
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('Site', 'admin', 'admin@site.invalid', false);
