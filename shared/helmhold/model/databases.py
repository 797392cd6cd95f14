"""Custom resources that stand for a database. Deleting one makes its operator delete the data, owner or no owner."""

from helmhold.model.keys import Kind

# Each with its resource name, which the chart's RBAC rules repeat.
DATABASE_KINDS = {
    Kind("acid.zalan.do", "postgresql"): "postgresqls",
    Kind("clickhouse.altinity.com", "ClickHouseInstallation"): "clickhouseinstallations",
    Kind("elasticsearch.k8s.elastic.co", "Elasticsearch"): "elasticsearches",
    Kind("k8s.mariadb.com", "MariaDB"): "mariadbs",
    Kind("kafka.strimzi.io", "Kafka"): "kafkas",
    Kind("kafka.strimzi.io", "KafkaNodePool"): "kafkanodepools",
    Kind("mongodbcommunity.mongodb.com", "MongoDBCommunity"): "mongodbcommunity",
    Kind("mysql.oracle.com", "InnoDBCluster"): "innodbclusters",
    Kind("pgv2.percona.com", "PerconaPGCluster"): "perconapgclusters",
    Kind("postgres-operator.crunchydata.com", "PostgresCluster"): "postgresclusters",
    Kind("postgresql.cnpg.io", "Cluster"): "clusters",
    Kind("psmdb.percona.com", "PerconaServerMongoDB"): "perconaservermongodbs",
    Kind("pxc.percona.com", "PerconaXtraDBCluster"): "perconaxtradbclusters",
    Kind("rabbitmq.com", "RabbitmqCluster"): "rabbitmqclusters",
}
