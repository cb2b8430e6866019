//! The commands that a simulated container understands.

use kubetrial_model::path::Protocol;
use url::Url;

#[derive(Debug, PartialEq)]
pub enum Command {
    Curl(Curl),
    Netcat(Netcat),
    /// `journalctl -u UNIT`
    Journal(String),
    /// `cat FILE` or `Get-Content FILE`
    ReadFile(String),
    /// A server, or a wait without end.
    Forever,
}

#[derive(Debug, PartialEq)]
pub struct Curl {
    pub url: Url,
    pub write_out: String,
    /// Whether an HTTP error fails the command.
    pub fail: bool,
    pub max_seconds: f64,
}

/// `nc -z HOST PORT`, or `echo MESSAGE | nc -u HOST PORT`.
#[derive(Debug, PartialEq)]
pub struct Netcat {
    pub host: String,
    pub port: u16,
    pub protocol: Protocol,
    pub verbose: bool,
    /// Without one, it only tries the port.
    pub message: Option<String>,
}

impl Command {
    pub fn parse(words: &[&str]) -> Option<Self> {
        let (program, args) = words.split_first()?;
        let program = program.rsplit(['/', '\\']).next()?.trim_end_matches(".exe");
        match (program, args) {
            ("curl", args) => Curl::parse(args).map(Self::Curl),
            ("nc", args) => Netcat::parse(args, None).map(Self::Netcat),
            ("sh" | "bash", ["-c", script] | ["-x", "-c", script]) => Self::script(script),
            ("chroot", [_root, command @ ..]) => Self::parse(command),
            ("journalctl", args) => {
                let mut from_flag = args.iter().skip_while(|word| **word != "-u");
                from_flag.nth(1).map(|&unit| Self::Journal(unit.into()))
            }
            ("cat", [file]) => Some(Self::ReadFile((*file).into())),
            ("powershell", [.., "-Command", script]) if !script.contains([';', '|']) => {
                let file = script.strip_prefix("Get-Content ")?;
                Some(Self::ReadFile(file.trim_matches(['\'', '"']).into()))
            }
            ("netexec" | "pause", _)
            | ("agnhost", ["netexec" | "pause", ..])
            | ("sleep", ["infinity"]) => Some(Self::Forever),
            _ => None,
        }
    }

    fn script(script: &str) -> Option<Self> {
        // What follows a separator or needs expanding would change the outcome.
        if script.trim().contains([';', '$', '`', '\n', '>', '<']) {
            return None;
        }
        let words = shell_words::split(script).ok()?;
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["echo", ref rest @ ..] => {
                let (message, nc) = rest.split_at(rest.iter().position(|word| *word == "|")?);
                let args = nc.strip_prefix(&["|", "nc"])?;
                Netcat::parse(args, Some(message.join(" "))).map(Self::Netcat)
            }
            ref words if words.iter().any(|word| word.starts_with(['|', '&'])) => None,
            ref words => Self::parse(words),
        }
    }
}

impl Netcat {
    fn parse(args: &[&str], message: Option<String>) -> Option<Self> {
        let (mut letters, mut operands) = (String::new(), Vec::new());
        let mut args = args.iter().copied();
        while let Some(arg) = args.next() {
            let Some(flags) = arg.strip_prefix('-') else {
                operands.push(arg);
                continue;
            };
            // The timeout is `-w 4` or `-w4`, and may end a group of flags.
            let (flags, seconds) = match flags.split_once('w') {
                Some((flags, "")) => (flags, args.next()?),
                other => other.unwrap_or((flags, "0")),
            };
            seconds.parse::<u32>().ok()?;
            letters += flags;
        }
        let [host, port] = operands[..] else {
            return None;
        };
        let (udp, only_tries) = (letters.contains('u'), letters.contains('z'));
        let is_simulated = match message {
            Some(_) => udp && !only_tries,
            None => only_tries,
        };
        (is_simulated && letters.chars().all(|letter| "uvz".contains(letter))).then_some(Self {
            host: host.into(),
            port: port.parse().ok()?,
            protocol: if udp { Protocol::Udp } else { Protocol::Tcp },
            verbose: letters.contains('v'),
            message,
        })
    }
}

impl Curl {
    fn parse(args: &[&str]) -> Option<Self> {
        let (mut url, mut write_out, mut fail, mut max_seconds) = (None, "", false, 300.0);
        let mut args = args.iter().copied();
        while let Some(arg) = args.next() {
            match arg {
                "--silent" | "--show-error" | "--globoff" => {}
                "--fail" => fail = true,
                "--write-out" | "-w" => write_out = args.next()?,
                "--max-time" | "-m" | "--connect-timeout" => {
                    max_seconds = args.next()?.parse().ok()?;
                }
                // Another attempt would meet the same state, since no simulated request waits.
                "--retry" | "--retry-delay" => _ = args.next()?.parse::<u32>().ok()?,
                _ => match arg.strip_prefix('-') {
                    Some(letters) if letters.chars().all(|letter| "sSgf".contains(letter)) => {
                        fail |= letters.contains('f');
                    }
                    None if url.is_none() => url = Some(arg),
                    _ => return None,
                },
            }
        }
        let url = url?;
        let scheme = if url.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{url}")).ok()?;
        let known_variables = !write_out.replace("%{http_code}", "").contains("%{");
        (url.scheme() == "http" && known_variables).then(|| Self {
            url,
            write_out: write_out.replace("\\n", "\n"),
            fail,
            max_seconds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Command> {
        let words = shell_words::split(line).unwrap();
        Command::parse(&words.iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[test]
    fn understands_what_the_harness_sends() {
        let curl = "curl --silent --show-error --globoff --max-time 10 \
                    --write-out '\\n%{http_code}' http://[2001:db8::1]:81/hostname";
        let expected = Curl {
            url: "http://[2001:db8::1]:81/hostname".parse().unwrap(),
            write_out: "\n%{http_code}".into(),
            fail: false,
            max_seconds: 10.0,
        };
        assert_eq!(parse(curl), Some(Command::Curl(expected)));
        assert_eq!(
            parse("sh -c 'echo hostname | nc -u -w 3 192.0.2.1 53'"),
            Some(Command::Netcat(Netcat {
                message: Some("hostname".into()),
                host: "192.0.2.1".into(),
                port: 53,
                protocol: Protocol::Udp,
                verbose: false,
            }))
        );
        assert_eq!(
            parse("chroot /host journalctl --no-pager -u kubelet"),
            Some(Command::Journal("kubelet".into()))
        );
        assert_eq!(
            parse("powershell -Command 'Get-Content c:/k/kubelet.log'"),
            Some(Command::ReadFile("c:/k/kubelet.log".into()))
        );
    }

    #[test]
    fn does_not_guess() {
        for line in [
            "wget http://192.0.2.1",
            "curl -X POST http://192.0.2.1",
            "curl https://192.0.2.1",
            "curl -w '%{time_total}' http://192.0.2.1",
            "sh -c 'curl http://192.0.2.1 | grep x'",
            "sh -c 'curl http://192.0.2.1/; false'",
            "sh -c 'journalctl -u kubelet && false'",
            "nc 192.0.2.1 80",
            "nc -lz 192.0.2.1 80",
            "nc -z -w 192.0.2.1 80",
            "nc -z 192.0.2.1 80-90",
            "sh -c 'echo hostname | nc 192.0.2.1 80'",
            "",
        ] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
