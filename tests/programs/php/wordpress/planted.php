<?php
remove_action('template_redirect', 'redirect_canonical');

add_filter('pre_http_request', function ($response, $options, $url) {
    return str_starts_with($url, BACKEND . '/') ? $response : new WP_Error('offline');
}, 10, 3);

add_action('init', function () {
    global $wpdb;
    if (($_GET['planted'] ?? '') === 'query') {
        $wpdb->get_var("SELECT SLEEP(1.5) FROM $wpdb->users WHERE ID = 1");
    }
    if (isset($_GET['planted'])) {
        wp_remote_get(BACKEND . ($_GET['planted'] === 'call' ? '/slow' : '/rates/12'));
    }
});
