vcl 4.1;

import std;

# A reply cache in front of syzring, or of the nginx or HAProxy before several nodes. The server's
# Cache-Control and Vary headers decide what is kept and for how long.

backend syzring {
    .host = "127.0.0.1:9000";
    .connect_timeout = 1s;
    .first_byte_timeout = 120s;
    .probe = {
        .url = "/ready";
        .interval = 1s;
        .window = 5;
        .threshold = 3;
        .initial = 3;
    }
}

# The same address. With --monitoring-bind it has no /ready, so a 404 passes as a sign of life.
backend without_ready {
    .host = "127.0.0.1:9000";
    .connect_timeout = 1s;
    .first_byte_timeout = 120s;
    .probe = {
        .url = "/ready";
        .expected_response = 404;
        .interval = 1s;
        .window = 5;
        .threshold = 3;
        .initial = 2;
    }
}

sub vcl_recv {
    if (std.healthy(without_ready)) {
        set req.backend_hint = without_ready;
    }
    if (req.url ~ "^/(metrics|monitor)(\?|$)") {
        return (synth(404));
    }
    if (req.url ~ "^/(health|ready)(\?|$)") {
        return (pass);
    }

    # No reply depends on these, and Varnish would not cache a request that has them.
    unset req.http.Cookie;
    unset req.http.Authorization;

    # The usual spellings of one FEN share an entry, as do the usual ways to ask for JSON.
    if (req.url ~ "^/[a-z/]+\?") {
        set req.url = regsuball(regsuball(req.url, "\+|%20", "_"), "%2[Ff]", "/");
    }
    if (req.http.Accept ~ "(^|, ?)(\*/\*|application/json)(,|$)" && req.http.Accept !~ "(?i)cbor|;") {
        unset req.http.Accept;
    }
}

sub vcl_backend_response {
    # An answer changes only when tables do, so an expired one is better than none.
    if (beresp.status == 200 && beresp.http.Cache-Control ~ "max-age") {
        set beresp.grace = 7d;
    }
    if (beresp.status >= 500 && bereq.is_bgfetch) {
        return (abandon);
    }
    # Varnish remembers that it could not keep this reply, which must not hide the entry for JSON.
    if (beresp.status == 406) {
        set beresp.http.Vary = "Accept";
    }
}

sub vcl_deliver {
    # The stored header describes the request that filled the entry.
    if (obj.hits > 0) {
        set resp.http.Server-Timing = "cache;desc=varnish";
    }
}
