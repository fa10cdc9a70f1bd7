"""nginx as one process, with everything that it writes in one folder."""

from tests.support.services import program


def upstream(ports):
    """In place of deploy/nginx/upstream.conf, which needs Docker's name service."""
    servers = " ".join(f"server 127.0.0.1:{port};" for port in ports)
    return f"upstream earmark {{ {servers} keepalive 64; }}\n"


def nginx_command(folder, site):
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr warn;
        events {{}}
        http {{
            access_log off;
            {" ".join(f"{name}_temp_path temporary;" for name in temporary)}
            {site}
        }}""")
    return [program("nginx"), "-p", folder, "-c", "nginx.conf"]
