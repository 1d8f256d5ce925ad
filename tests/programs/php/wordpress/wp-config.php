<?php
const DB_NAME = 'site', DB_USER = 'root', DB_PASSWORD = '', DB_HOST = 'localhost:@socket@';
const DB_CHARSET = 'utf8mb4';
const WP_HOME = 'http://127.0.0.1:@port@', WP_SITEURL = WP_HOME;
const DISABLE_WP_CRON = true, AUTOMATIC_UPDATER_DISABLED = true;
const BACKEND = 'http://127.0.0.1:@backend@';
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
