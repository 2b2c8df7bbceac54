//! The test that every backend must pass.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use tokio::select;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{sleep, timeout};

use crate::backend::counts::Allowance;
use crate::backend::{Backend, Due, Job, Listing, Signal, Signals, Status, Write, Written};
use crate::handler::error::BoxError;
use crate::handler::questions::random;
use crate::support::time::now_millis;

const RACERS: u8 = 12;
const HOUR: u64 = 3_600_000;

/// What the smallest backend that this library comes with takes in one part.
const LARGE: usize = 350_000;

/// How long an index or a signal may lag, and how often it is looked at meanwhile.
const MAX_LAG: Duration = Duration::from_secs(10);
const POLLS: u32 = 20;

/// Checks that a backend keeps its contract. It writes a few jobs to queues with random names, which expire within hours.
///
/// ```
/// # use mcp_core as mcp_tower;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// mcp_tower::testing::check_backend(&mcp_tower::backend::Memory::new()).await.unwrap();
/// # }
/// ```
///
/// # Errors
///
/// The backend's own, or one that says which part of the contract it broke.
pub async fn check_backend(backend: &impl Backend) -> Result<(), BoxError> {
    let unique = u128::from_le_bytes(random().map_err(|error| error.to_string())?);
    let check = |name| Check {
        backend,
        queue: format!("check.{name}.{unique:x}"),
        now: now_millis(),
    };
    check("versions").versions().await?;
    check("races").races().await?;
    check("quota").quota().await?;
    check("due").due().await?;
    check("lists").lists().await?;
    check("labels").labels().await?;
    check("bytes").bytes().await?;
    check("counts").counts().await?;
    check("signals").signals().await
}

fn expect(holds: bool, rule: &str) -> Result<(), BoxError> {
    if holds {
        Ok(())
    } else {
        Err(format!("the backend breaks its contract: {rule}").into())
    }
}

/// Expects these ids, in this order, once the backend's index has caught up.
async fn expect_ids<Fut>(read: impl Fn() -> Fut, expected: &[&str], rule: &str) -> Result<(), BoxError>
where
    Fut: Future<Output = Result<Vec<Bytes>, BoxError>>,
{
    let mut ids = Vec::new();
    for _ in 0..POLLS {
        let id = |head: Bytes| Job::from_bytes(&head).map(|job| job.id).unwrap_or_default();
        ids = read().await?.into_iter().map(id).collect();
        if ids == expected {
            return Ok(());
        }
        sleep(MAX_LAG / POLLS).await;
    }
    expect(false, &format!("{rule}; expected {expected:?}, and got {ids:?}"))
}

struct Check<'a, B> {
    backend: &'a B,
    queue: String,
    now: u64,
}

impl<B: Backend> Check<'_, B> {
    fn job(&self, id: &str, tenant: &str, caller: &str) -> Job {
        let mut job = Job::new(&self.queue, id.to_owned(), "tool", self.now, self.now + HOUR);
        (job.tenant, job.caller, job.version) = (tenant.to_owned(), caller.to_owned(), 1);
        job
    }

    async fn write(&self, job: &Job, previous: Option<&Job>, parts: &[Bytes]) -> Result<bool, BoxError> {
        let write = Write {
            job,
            previous,
            parts,
            quota: None,
            now: self.now,
        };
        match self.backend.write(write).await? {
            Written::Stored => Ok(true),
            Written::Conflict => Ok(false),
            other => Err(format!("a write that breaks no limit was answered with {other:?}").into()),
        }
    }

    async fn create(&self, job: Job) -> Result<Job, BoxError> {
        expect(self.write(&job, None, &[]).await?, "a new job must be stored")?;
        Ok(job)
    }

    async fn change(&self, previous: &Job, parts: &[Bytes], change: impl FnOnce(&mut Job)) -> Result<Job, BoxError> {
        let mut job = next(previous, parts);
        change(&mut job);
        let is_stored = self.write(&job, Some(previous), parts).await?;
        expect(is_stored, "the next version must be stored")?;
        Ok(job)
    }

    async fn enter(&self, previous: &Job, status: Status, due: Option<u64>) -> Result<Job, BoxError> {
        self.change(previous, &[], |job| job.enter(status, due, self.now)).await
    }

    async fn expect_stored(&self, job: &Job, parts: &[Bytes]) -> Result<(), BoxError> {
        let head = self.backend.head(&self.queue, &job.id).await?;
        let is_latest = head.is_some_and(|head| head == job.to_bytes());
        expect(is_latest, "a read must give the head that was last stored")?;
        let stored = self.backend.parts(job, job.parts.clone()).await?;
        expect(stored == parts, "a read must give the parts that were stored, in order")
    }

    async fn versions(&self) -> Result<(), BoxError> {
        let first = self.job("Aa-_", "", "");
        let is_stored = self.write(&next(&first, &[]), Some(&first), &[]).await?;
        expect(!is_stored, "a write must be refused where its previous head is missing")?;
        self.create(first.clone()).await?;
        for (queue, id) in [(&*self.queue, "aa-_"), ("check.other", "Aa-_")] {
            let is_missing = self.backend.head(queue, id).await?.is_none();
            expect(is_missing, "another queue, or an id in another case, is another job")?;
        }

        let every_byte = |length| (0..=u8::MAX).cycle().take(length).collect::<Bytes>();
        let mut parts = vec![every_byte(LARGE.min(self.backend.max_part_size()))];
        parts.extend((1..12).map(every_byte));
        let second = self.change(&first, &parts[..1], |_| {}).await?;
        let third = self.change(&second, &parts[1..], |_| {}).await?;
        let stale = [Bytes::from("stale")];
        for (job, previous) in [(next(&second, &stale), Some(&second)), (next(&first, &stale), None)] {
            let is_stored = self.write(&job, previous, &stale).await?;
            expect(!is_stored, "a write must be refused unless it follows the stored head")?;
        }
        self.expect_stored(&third, &parts).await?;
        let some = self.backend.parts(&third, 9..11).await?;
        expect(some == parts[9..11], "a read must give only the parts that it names")?;

        let end = [Bytes::from("end")];
        let ended = self.change(&third, &end, |job| job.parts.start = 12).await?;
        self.expect_stored(&ended, &end).await
    }

    async fn races(&self) -> Result<(), BoxError> {
        let (mut previous, mut parts) = (None::<Job>, Vec::new());
        for _ in 0..3 {
            let mut base = previous.clone().unwrap_or_else(|| self.job("race", "", "ada"));
            base.version = previous.as_ref().map_or(0, |job| job.version);
            let racers = (0..RACERS).map(|racer| {
                let part = [Bytes::from(vec![racer])];
                let mut job = next(&base, &part);
                job.attempts = racer.into();
                (job, part)
            });
            let racers: Vec<_> = racers.collect();
            let won = try_join_all(
                racers
                    .iter()
                    .map(|(job, part)| self.write(job, previous.as_ref(), part)),
            )
            .await?;
            let mut winners: Vec<_> = racers.into_iter().zip(won).filter(|(_, has_won)| *has_won).collect();
            let rule = "of several writes of one version at once, exactly one must be stored";
            expect(winners.len() == 1, rule)?;
            let ((job, part), _) = winners.remove(0);
            parts.extend(part);
            self.expect_stored(&job, &parts).await?;
            previous = Some(job);
        }
        Ok(())
    }

    async fn quota(&self) -> Result<(), BoxError> {
        let write = async |job: &Job, previous: Option<&Job>, now| {
            let write = Write {
                job,
                previous,
                parts: &[],
                quota: Some(3),
                now,
            };
            self.backend.write(write).await
        };
        let admits = async |id: &str, caller, now| {
            let mut job = self.job(id, "acme", caller);
            job.expires = now + HOUR;
            Ok::<_, BoxError>(matches!(write(&job, None, now).await?, Written::Stored))
        };
        let jobs: Vec<_> = (0..RACERS).map(|id| self.job(&id.to_string(), "acme", "ada")).collect();
        let written = try_join_all(jobs.iter().map(|job| write(job, None, self.now))).await?;
        let stored: Vec<_> = jobs
            .iter()
            .zip(&written)
            .filter(|(_, written)| matches!(written, Written::Stored))
            .collect();
        let refused = written
            .iter()
            .filter(|written| matches!(written, Written::OverQuota))
            .count();
        let rule = "of several new jobs at once, as many must be stored as the quota allows";
        expect(stored.len() == 3 && refused == jobs.len() - 3, rule)?;
        let is_conflict = matches!(write(stored[0].0, None, self.now).await?, Written::Conflict);
        expect(
            is_conflict,
            "a job that is stored already is a conflict, whatever the quota",
        )?;
        expect(admits("his", "bob", self.now).await?, "each caller has its own quota")?;

        let failed = self.enter(stored[0].0, Status::Failed, None).await?;
        expect(
            admits("next", "ada", self.now).await?,
            "a job that has ended leaves the quota",
        )?;
        let mut revived = next(&failed, &[]);
        revived.retry(self.now);
        let is_refused = matches!(write(&revived, Some(&failed), self.now).await?, Written::OverQuota);
        expect(is_refused, "a quota holds for a job that had ended, as for a new one")?;
        self.enter(stored[1].0, Status::Cancelled, None).await?;
        self.change(&failed, &[], |job| job.retry(self.now)).await?;
        expect(
            !admits("more", "ada", self.now).await?,
            "a job that is retried counts again",
        )?;
        expect(
            admits("late", "ada", self.now + HOUR).await?,
            "a job that has expired leaves the quota",
        )
    }

    async fn due(&self) -> Result<(), BoxError> {
        let mut jobs = Vec::new();
        // Lanes differ in case and punctuation, which a database's own collation would sort otherwise.
        for (id, caller, due_in) in [
            ("a2", "a", Some(2)),
            ("a1", "a", Some(1)),
            ("a3", "a", Some(3)),
            ("B1", "B", Some(3)),
            ("later", "C", Some(1000)),
            ("never", "D", None),
            ("_1", "_", Some(0)),
        ] {
            let mut job = self.job(id, "", caller);
            job.due = due_in.map(|millis| self.now + millis);
            jobs.push(self.create(job).await?);
        }
        let due = |after, lanes, per_lane, millis| {
            let (queue, now) = (&*self.queue, self.now + millis);
            move || {
                self.backend.due(Due {
                    queue,
                    after,
                    lanes,
                    per_lane,
                    now,
                })
            }
        };
        let rule = "due jobs come by lane and then by time";
        expect_ids(due("", 9, 9, 3), &["B1", "_1", "a1", "a2", "a3"], rule).await?;
        expect_ids(
            due("", 2, 9, 3),
            &["B1", "_1"],
            "a lane with nothing due does not count",
        )
        .await?;
        let after = jobs[6].lane();
        expect_ids(
            due(&after, 9, 2, 3),
            &["a1", "a2"],
            "only the first jobs of later lanes are given",
        )
        .await?;

        self.change(&jobs[1], &[], |job| _ = job.claim(7, self.now + 3)).await?;
        self.enter(&jobs[3], Status::Completed, None).await?;
        self.enter(&jobs[4], Status::Sleeping, Some(self.now)).await?;
        self.enter(&jobs[5], Status::Delegated, Some(self.now + 9)).await?;
        let rule = "a write moves a job to its new lane and time";
        expect_ids(due("", 9, 1, 3), &["later", "_1", "a2"], rule).await?;
        expect_ids(due("", 9, 1, HOUR - 1), &["later", "never", "_1", "a2", "a1"], rule).await?;
        expect_ids(due("", 9, 9, HOUR), &[], "a job that has expired is not due").await
    }

    async fn lists(&self) -> Result<(), BoxError> {
        let mut jobs = Vec::new();
        for (id, tenant, caller, tool) in [
            ("1", "acme", "ada", "export"),
            ("2", "acme", "bob", "import"),
            ("3", "bolt", "cy", "export"),
            ("4", "", "dee", "export"),
        ] {
            let mut job = self.job(id, tenant, caller);
            job.tool = tool.to_owned();
            job.expires += jobs.len() as u64 * HOUR;
            jobs.push(self.create(job).await?);
        }
        self.enter(&jobs[3], Status::Failed, None).await?;
        let all = Listing::new(&self.queue, Status::Queued, 9, self.now);
        let (tenant, caller, tool) = (Some("acme"), Some("ada"), Some("export"));
        let (third, status, now) = (jobs[2].position(), Status::Failed, self.now + HOUR);
        let first = Listing { limit: 1, ..all };
        for (listing, ids, rule) in [
            (all, &["3", "2", "1"][..], "from the greatest position down"),
            (Listing { status, ..all }, &["4"], "by the latest status"),
            (Listing { limit: 2, ..all }, &["3", "2"], "up to the limit"),
            (Listing { before: &third, ..all }, &["2", "1"], "from before a position"),
            (Listing { tenant, ..all }, &["2", "1"], "by tenant"),
            (Listing { caller, ..first }, &["1"], "by caller"),
            (Listing { tool, ..all }, &["3", "1"], "by tool"),
            (Listing { tool, tenant, ..all }, &["1"], "by all that is asked"),
            (Listing { now, ..all }, &["3", "2"], "until they expire"),
        ] {
            expect_ids(|| self.backend.list(listing), ids, &format!("jobs are listed {rule}")).await?;
        }
        for (status, total) in [(Status::Queued, 2), (Status::Failed, 1), (Status::Running, 0)] {
            let is_right = self.backend.total(&self.queue, status, now).await? == total;
            expect(is_right, "a total counts the jobs of one status that have not expired")?;
        }
        Ok(())
    }

    async fn labels(&self) -> Result<(), BoxError> {
        let mut jobs = Vec::new();
        for (id, tenant) in [("a.1", "acme"), ("a.2", "acme"), ("a.3", "acme"), ("b.1", "bolt")] {
            let mut job = self.job(id, tenant, tenant);
            job.has_labels = true;
            jobs.push(self.create(job).await?);
        }
        let (label, second) = (Job::tool_label("acme", "tool"), jobs[1].position());
        let list = |status, limit, before| {
            let listing = Listing {
                tenant: Some("acme"),
                tool: Some("tool"),
                label: Some(&label),
                before,
                ..Listing::new(&self.queue, status, limit, self.now)
            };
            move || self.backend.list(listing)
        };
        let rule = "a label changes nothing of what is listed";
        expect_ids(list(Status::Queued, 2, "~"), &["a.3", "a.2"], rule).await?;
        expect_ids(list(Status::Queued, 2, &second), &["a.1"], rule).await?;
        self.enter(&jobs[2], Status::Sleeping, None).await?;
        let ended = self.enter(&jobs[1], Status::Cancelled, None).await?;
        expect_ids(list(Status::Queued, 1, "~"), &["a.1"], rule).await?;
        self.enter(&ended, Status::Sleeping, None).await?;
        expect_ids(list(Status::Sleeping, 9, "~"), &["a.3", "a.2"], rule).await
    }

    async fn bytes(&self) -> Result<(), BoxError> {
        let ada = self.create(self.job("1", "acme", "ada")).await?;
        let bob = self.create(self.job("2", "acme", "bob")).await?;
        self.create(self.job("3", "bolt", "cy")).await?;
        let grown = self.change(&ada, &[vec![0; 50_000].into()], |_| {}).await?;
        self.write(&grown, Some(&ada), &[vec![0; 50_000].into()]).await?;
        let (hers, other) = (grown.charge(), bob.charge());
        let held = self.backend.stored_bytes(&ada, self.now).await?;
        let rule = "each write that is stored adds its growth to its job's accounts";
        expect(held == [hers + 2 * other, hers + other, hers], rule)?;
        self.change(&grown, &[], Job::drop_parts).await?;
        let held = self.backend.stored_bytes(&ada, self.now).await?;
        expect(
            held == [3 * other, 2 * other, other],
            "a write that drops parts gives their bytes back",
        )?;
        let held = self.backend.stored_bytes(&ada, ada.charged_until()).await?;
        expect(held == [0; 3], "bytes are counted only until their charge ends")
    }

    async fn counts(&self) -> Result<(), BoxError> {
        let window = Duration::from_millis(HOUR);
        let key = format!("{} {}", self.queue, "é\0".repeat(2000));
        let count = |key| self.backend.count(Allowance::new(key, RACERS.into(), window));
        let usages = try_join_all((0..RACERS).map(|_| count(&key))).await?;
        let mut requests: Vec<_> = usages.iter().map(|usage| usage.requests()).collect();
        requests.sort_unstable();
        let rule = "requests at once must each get a count of their own";
        expect(requests.into_iter().eq(1..=RACERS.into()), rule)?;
        let is_open = |remaining| (window / 2..=window + MAX_LAG).contains(&remaining);
        let rule = "a count says when its window closes";
        expect(usages.iter().all(|usage| is_open(usage.remaining())), rule)?;
        expect(count(&self.queue).await?.requests() == 1, "each key has its own count")?;

        let (key, brief) = (format!("{} brief", self.queue), Duration::from_millis(20));
        self.backend.count(Allowance::new(&key, 1, brief)).await?;
        sleep(brief * 5).await;
        let usage = self.backend.count(Allowance::new(&key, 1, brief)).await?;
        expect(usage.requests() == 1, "a window that has closed starts afresh")
    }

    async fn signals(&self) -> Result<(), BoxError> {
        let messages = ["'one'", &"é".repeat(10_000), "three"].map(|text| format!("{} {text}", self.queue));
        let (sender, mut received) = unbounded_channel();
        let ours = self.queue.clone();
        let signals = Signals::new(move |signal| match signal {
            Signal::Subscribed => _ = sender.send(None),
            Signal::Message(bytes) if bytes.starts_with(ours.as_bytes()) => _ = sender.send(Some(bytes.to_vec())),
            Signal::Message(_) => {}
        });
        self.backend.publish(&format!("{} too early", self.queue)).await?;
        let listening = async {
            let mut next = async || timeout(MAX_LAG, received.recv()).await.ok().flatten();
            expect(
                next().await == Some(None),
                "a subscription first says that it has begun",
            )?;
            for message in &messages {
                self.backend.publish(message).await?;
            }
            for message in &messages {
                let is_next = next().await.flatten().is_some_and(|bytes| bytes == message.as_bytes());
                expect(is_next, "a subscriber gets each later message, in order")?;
            }
            Ok(())
        };
        select! {
            Err(error) = self.backend.subscribe(signals) => Err(error),
            result = listening => result,
        }
    }
}

/// The version of a job that adds these parts.
fn next(previous: &Job, parts: &[Bytes]) -> Job {
    let mut job = previous.clone();
    job.version += 1;
    job.parts.end += parts.len() as u32;
    job.size += parts.iter().map(|part| part.len() as u64).sum::<u64>();
    job
}
