//! The executor on operators and channels.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;
use waterline::Timestamp;
use waterline::operator::{Channel, Dataflow, Error, Item, Query, SourceReader, Subtask};

use super::logic::*;

async fn read(
    mut reader: SourceReader<Rows>,
    input: Arc<Input>,
    began: Instant,
    mut others_done: watch::Receiver<bool>,
) -> Result<Vec<Instant>, Error> {
    let number: usize = reader.name().parse().unwrap();
    let mut advanced = Vec::new();
    for (offset, page) in input.pages[number].iter().enumerate() {
        input.arrival(began, offset).await;
        let parts = page.shuffle(input.subtasks).into_iter().enumerate();
        let parts = parts.filter(|(_, rows)| !rows.is_empty());
        let watermark = Timestamp::from_millis(watermark_after(offset));
        advanced.push(Instant::now());
        reader.send(parts, watermark, offset as u64 + 1).await?;
    }
    if number == IDLE_READER {
        reader.idle()?;
        _ = others_done.changed().await;
    }
    reader.finish()?;
    Ok(advanced)
}

async fn sum(
    mut task: Subtask<Rows, Rows>,
    mut windows: Windows,
    subtasks: usize,
) -> Result<(), Error> {
    while let Some(item) = task.next().await? {
        match item {
            Item::Data { batch, .. } => windows.add(&batch),
            Item::Watermark(watermark) => {
                for (to, rows) in
                    windows.close(watermark.as_millis(), subtasks).into_iter().enumerate()
                {
                    if !rows.is_empty() {
                        task.send(to, rows).await?;
                    }
                }
            }
            Item::Barrier(_) => task.save([(task.index() as u64, windows.save())])?,
            Item::Timer { .. } | Item::Restored { .. } => {}
        }
    }
    Ok(())
}

async fn collect(mut task: Subtask<Rows>) -> Result<(Windows, Vec<(i64, Instant)>), Error> {
    let (mut totals, mut heard) = (Windows::new(SECOND_WINDOW), Vec::new());
    while let Some(item) = task.next().await? {
        match item {
            Item::Data { batch, .. } => totals.add(&batch),
            Item::Watermark(watermark) => heard.push((watermark.as_millis(), Instant::now())),
            Item::Barrier(_) => task.save([(0, totals.save())])?,
            Item::Timer { .. } | Item::Restored { .. } => {}
        }
    }
    Ok((totals, heard))
}

pub async fn run(input: Arc<Input>) -> Result<Outcome, Error> {
    let subtasks = input.subtasks;
    let [web, app, seconds, totals] = [subtasks, subtasks, subtasks, 1].map(Channel::new);
    let mut query = Query::new("main");
    let sources = [query.source("web", [0, 1], &[web]), query.source("app", [2, 3], &[app])];
    let first = query.operator("first", &[web, app], &[seconds]);
    let second = query.operator("second", &[seconds], &[totals]);
    let sink = query.sink("sink", &[totals]);
    let flow = Dataflow::builder().capacity(CAPACITY).build()?;
    flow.start([query])?;

    for task in first.take()? {
        tokio::spawn(sum(task, Windows::new(FIRST_WINDOW), subtasks));
    }
    for task in second.take()? {
        tokio::spawn(sum(task, Windows::new(SECOND_WINDOW), 1));
    }
    let sink = tokio::spawn(collect(sink.take()?.remove(0)));
    let (began, done, mut readers) = (Instant::now(), watch::Sender::new(false), Vec::new());
    for source in sources {
        for reader in source.take()? {
            readers.push(tokio::spawn(read(reader, input.clone(), began, done.subscribe())));
        }
    }
    let checkpoints = tokio::spawn(async move {
        loop {
            tokio::time::sleep(CHECKPOINT_EVERY).await;
            flow.checkpoint().await.unwrap();
        }
    });

    let mut advanced = Vec::new();
    for (number, reader) in readers.into_iter().enumerate() {
        if number == IDLE_READER {
            done.send_replace(true);
        }
        advanced.push(reader.await.unwrap()?);
    }
    let (totals, heard) = sink.await.unwrap()?;
    checkpoints.abort();
    Ok(Outcome { totals, advanced, heard })
}
